package write

import (
	"fmt"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
)

// EnterObject gives a session the schema and the settings under which an object's SQL is to run.
func EnterObject(conn *client.Bulk, object catalog.Object) error {
	like := &model.Session{SQLModeNames: object.SQLMode, ConnectionCollation: object.Collation}
	return conn.Exec(dialectLike(like, conn.AtLeast(8, 0, 0)), "USE "+model.Quote(object.Name.Schema))
}

// ExplainObject adds the fix to a target's refusal of a statement on a view, a routine or a trigger.
func ExplainObject(kind string, err error) error {
	switch client.ErrorCode(err) {
	case mysql.ER_DBACCESS_DENIED_ERROR, mysql.ER_TABLEACCESS_DENIED_ERROR, mysql.ER_COLUMNACCESS_DENIED_ERROR, mysql.ER_PROCACCESS_DENIED_ERROR:
		grants := "CREATE ROUTINE and ALTER ROUTINE on its schema"
		switch kind {
		case "view":
			grants = "CREATE VIEW and DROP on its schema, and SELECT or EXECUTE on what it reads"
		case "trigger":
			grants = "TRIGGER on its table"
		}
		return fmt.Errorf("%w; grant the target's account %s", err, grants)
	case mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR:
		return fmt.Errorf("%w; another account is its definer, so grant the target's account that privilege on *.*", err)
	case mysql.ER_BINLOG_CREATE_ROUTINE_NEED_SUPER, mysql.ER_BINLOG_UNSAFE_ROUTINE:
		return fmt.Errorf("%w; on the target, SET GLOBAL log_bin_trust_function_creators = 1", err)
	}
	return classify(err)
}
