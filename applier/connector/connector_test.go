package connector_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/connector"
	"binraft/applier/endpoint"
)

func TestEachConnectorOpensWhatItDeclares(t *testing.T) {
	seen := map[string]bool{}
	for _, c := range connector.All() {
		require.False(t, seen[c.Scheme], "%s is in the table twice", c.Scheme)
		seen[c.Scheme] = true
		require.Equal(t, c.Can.Source, c.OpenReader != nil, c.Scheme)
		require.Equal(t, c.Can.Binlog, c.OpenChanges != nil, c.Scheme)
		require.Equal(t, c.Can.KeepsCheckpoint || c.Can.NamedCheckpoint || slices.Contains(c.TargetKeys, "exactly_once"), c.OpenStore != nil, c.Scheme)
		require.Equal(t, c.Syntax.Location == endpoint.Server, c.Syntax.DefaultPort != "", c.Scheme)
		require.Equal(t, c.TargetKeys != nil, c.Title != "", c.Scheme)
		require.Equal(t, c.Can, connector.Find(strings.ToUpper(c.Scheme)).URL().Can, c.Scheme)
	}
	require.Zero(t, connector.Find("").Scheme)
}

func TestOnlyConnectorsTellSystemsApart(t *testing.T) {
	const root = "../.."
	// internal/address and the archive have URLs of their own, which are no job's.
	exempt := []string{"applier/connector", "internal/test", "internal/address", "internal/channel/archive"}
	read := 0
	require.NoError(t, filepath.WalkDir(root, func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name := strings.TrimPrefix(filepath.ToSlash(file), root+"/")
		if entry.IsDir() && file != root && (slices.Contains(exempt, name) || strings.HasPrefix(entry.Name(), ".")) {
			return filepath.SkipDir
		} else if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		read++
		for _, offence := range offences(t, file, nil) {
			t.Errorf("%s: ask the connector's Capabilities, or a part of what it opens", offence)
		}
		return nil
	}))
	require.Greater(t, read, 100)
}

func TestEachWayToTellSystemsApartIsFound(t *testing.T) {
	for code, want := range map[string]int{
		`_ = u.Scheme == "mysql"`:                             1,
		`_ = "kafka" != scheme`:                               1,
		`switch u.Scheme { case "redis": }`:                   1,
		`_ = slices.Contains([]string{"csv"}, u.Scheme)`:      1,
		`_ = strings.HasPrefix(text, "postgres://")`:          1,
		`_ = endpoint.URL{Scheme: "file"}`:                    1,
		`_ = w.(endpoint.Peer)`:                               1,
		`switch r.(type) { case *rd.Reader: }`:                1,
		`_ = s.(interface{ Running() bool })`:                 1,
		`_ = a.Scheme == b.Scheme; _ = err.(*fs.PathError)`:   0,
		`_ = slices.Contains([]string{"mysql", "sys"}, name)`: 0,
	} {
		source := `package p; import ("binraft/applier/endpoint"; rd "binraft/applier/connector/mysql/read"); func f() { ` + code + ` }`
		require.Len(t, offences(t, "p.go", source), want, code)
	}
}

// offences lists where a file tests for a scheme or asserts a connector's type. A file that can meet no job's URL has none.
func offences(t *testing.T, name string, source any) (found []string) {
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, name, source, parser.SkipObjectResolution)
	require.NoError(t, err)
	concerned := strings.Contains(filepath.ToSlash(name), "/applier/") || strings.Contains(filepath.ToSlash(name), "/internal/jobs/")
	seams := map[string]bool{}
	for _, spec := range file.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value)
		local := path.Base(imported)
		if spec.Name != nil {
			local = spec.Name.Name
		}
		concerned = concerned || strings.HasPrefix(imported, "binraft/applier")
		seams[local] = imported == "binraft/applier/endpoint" || strings.HasPrefix(imported, "binraft/applier/connector")
	}
	isSeamType := func(e ast.Expr) bool {
		if pointer, is := e.(*ast.StarExpr); is {
			e = pointer.X
		}
		if selector, is := e.(*ast.SelectorExpr); is {
			pkg, is := selector.X.(*ast.Ident)
			return is && seams[pkg.Name]
		}
		_, anonymous := e.(*ast.InterfaceType)
		return anonymous
	}
	ast.Inspect(file, func(node ast.Node) bool {
		offends := false
		switch n := node.(type) {
		case *ast.BinaryExpr:
			offends = (n.Op == token.EQL || n.Op == token.NEQ) && (namesScheme(n.X) || namesScheme(n.Y))
		case *ast.CaseClause:
			offends = slices.ContainsFunc(n.List, namesScheme)
		case *ast.KeyValueExpr:
			offends = isSchemeField(n.Key) && namesScheme(n.Value)
		case *ast.CallExpr:
			offends = slices.ContainsFunc(n.Args, isSchemeField) && slices.ContainsFunc(n.Args, namesScheme) ||
				slices.ContainsFunc(n.Args, func(arg ast.Expr) bool { return namesScheme(arg) && strings.HasSuffix(textOf(arg), "://") })
		case *ast.TypeAssertExpr:
			offends = isSeamType(n.Type)
		case *ast.TypeSwitchStmt:
			offends = slices.ContainsFunc(n.Body.List, func(clause ast.Stmt) bool { return slices.ContainsFunc(clause.(*ast.CaseClause).List, isSeamType) })
		}
		if offends && concerned {
			found = append(found, positions.Position(node.Pos()).String())
		}
		return true
	})
	return found
}

func textOf(e ast.Expr) (text string) {
	if literal, is := e.(*ast.BasicLit); is {
		text, _ = strconv.Unquote(literal.Value)
	}
	return text
}

// namesScheme tells a string that is a scheme, or a list that has one.
func namesScheme(e ast.Expr) bool {
	if list, is := e.(*ast.CompositeLit); is {
		return slices.ContainsFunc(list.Elts, namesScheme)
	}
	text := strings.TrimSuffix(textOf(e), "://")
	return text != "" && connector.Find(text).Scheme != ""
}

func isSchemeField(e ast.Expr) bool {
	if selector, is := e.(*ast.SelectorExpr); is {
		e = selector.Sel
	}
	name, is := e.(*ast.Ident)
	return is && strings.EqualFold(name.Name, "scheme")
}
