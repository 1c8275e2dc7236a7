package query

import (
	"maps"
	"strings"
	"unicode/utf8"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/pingcap/tidb/pkg/parser/ast"
)

// runSet evaluates and checks every assignment before it makes any, as MySQL does.
func runSet(st *statement, node *ast.SetStmt) error {
	user, settings := map[string]value{}, map[string]value{}
	for _, a := range node.Variables {
		var err error
		switch name := strings.ToLower(a.Name); {
		case a.IsGlobal || a.IsInstance:
			err = errorf(mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR, "Access denied; SET GLOBAL cannot change a binraft member: use its flags or the binraft command")
		case a.IsSystem:
			name = currentName(name)
			settings[name], err = newSetting(st, name, a.Value)
		case a.Name == ast.SetNames || a.Name == ast.SetCharset:
			err = setCharacterSet(st, a, settings)
		default:
			user[name], err = st.eval(a.Value)
		}
		if err != nil {
			return err
		}
	}
	if err := st.assignUserVariables(user); err != nil {
		return err
	}
	st.settings = keep(st.settings, settings)
	return nil
}

// keep adds changes to variables, as copies that do not hold on to the statement's text.
func keep(variables, changes map[string]value) map[string]value {
	for name, v := range changes {
		if variables == nil {
			variables = map[string]value{}
		}
		variables[strings.Clone(name)] = value{v.kind, strings.Clone(v.text)}
	}
	return variables
}

// assignUserVariables makes all the changes, or none if they pass a limit.
func (st *statement) assignUserVariables(changes map[string]value) error {
	count, size := 0, 0
	for name, v := range st.userVariables {
		if _, replaced := changes[name]; !replaced {
			count, size = count+1, size+len(v.text)
		}
	}
	for name, v := range changes {
		if name == "" || utf8.RuneCountInString(name) > maxNameLength {
			return errorf(errIllegalUserVariable, "User variable name '%s' is illegal", brief(name))
		}
		if !v.isNull() {
			count, size = count+1, size+len(v.text)
		}
	}
	if count > maxUserVariables || size > maxUserVariableBytes {
		return errorf(errCapacityExceeded, "A session may hold %d user variables of %d MiB in all; set some to NULL", maxUserVariables, maxUserVariableBytes>>20)
	}
	st.userVariables = keep(st.userVariables, changes)
	maps.DeleteFunc(st.userVariables, func(_ string, v value) bool { return v.isNull() })
	return st.spend(nodeWork * count)
}

// newSetting returns the value that an assignment gives a session variable.
func newSetting(st *statement, name string, expr ast.ExprNode) (value, error) {
	v, err := st.findVariable(name)
	switch {
	case err != nil:
		return null, err
	case v.is(readOnly):
		return null, mysql.NewDefaultError(mysql.ER_INCORRECT_GLOBAL_LOCAL_VAR, name, "read only")
	case v.is(globalOnly):
		return null, mysql.NewDefaultError(mysql.ER_GLOBAL_VARIABLE, name)
	}
	var given value
	switch e := expr.(type) {
	case *ast.DefaultExpr:
		return st.globalValue(name, v)
	case *ast.ColumnNameExpr: // a bare word, such as OFF
		given = text(e.Name.Name.O)
	default:
		if given, err = st.eval(expr); err != nil {
			return null, err
		}
	}
	return checkSetting(st, name, v, given)
}

func checkSetting(st *statement, name string, v variable, given value) (value, error) {
	switch word := strings.ToUpper(brief(given.text)); {
	case given.isNull() && name == "character_set_results":
		return null, nil
	case v.is(numeric):
		if given.kind != integerKind {
			return null, mysql.NewDefaultError(mysql.ER_WRONG_TYPE_FOR_VAR, name)
		}
		if given.float() < 0 {
			return integer(0), nil
		}
		return given, nil
	case given.isNull(), len(given.text) > maxSettingBytes:
	case v.is(toggle):
		if on := word == "1" || word == "ON" || word == "TRUE"; on || word == "0" || word == "OFF" || word == "FALSE" {
			return boolean(on), nil
		}
	case name == "transaction_isolation":
		switch word {
		case ast.ReadUncommitted, ast.ReadCommitted, ast.RepeatableRead, ast.Serializable:
			return text(word), nil
		}
	case name == "time_zone":
		_, err := st.findZone(given.text)
		return text(given.text), err
	default:
		return text(given.text), nil
	}
	return null, errorf(mysql.ER_WRONG_VALUE_FOR_VAR, "Variable '%s' can't be set to the value of '%s'", name, brief(given.String()))
}

// setCharacterSet records SET NAMES and SET CHARACTER SET. Replies are UTF-8 regardless.
func setCharacterSet(st *statement, a *ast.VariableAssignment, settings map[string]value) error {
	characterSet := text(systemVariables["character_set_client"].initial)
	if _, isDefault := a.Value.(*ast.DefaultExpr); !isDefault {
		name, err := st.eval(a.Value)
		if err != nil {
			return err
		}
		// SET @SetNAMES = … parses to the same node, with any value.
		characterSet = text(brief(name.text))
	}
	settings["character_set_client"], settings["character_set_results"] = characterSet, characterSet
	if a.Name == ast.SetNames {
		collation := defaultCollation(characterSet.text)
		if a.ExtendValue != nil {
			collation = strings.ToLower(brief(a.ExtendValue.GetString()))
		}
		settings["character_set_connection"], settings["collation_connection"] = characterSet, text(collation)
	}
	return nil
}

func defaultCollation(characterSet string) string {
	switch characterSet {
	case "binary":
		return "binary"
	case "latin1":
		return "latin1_swedish_ci"
	case "gbk", "gb18030":
		return characterSet + "_chinese_ci"
	}
	return characterSet + "_general_ci"
}
