package rules

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/builtin"
	"github.com/expr-lang/expr/compiler"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/parser/lexer"

	"binraft/applier/model"
)

const (
	// wholeRow is expr-lang's name for all variables, as in $env["order total"].
	wholeRow           = "$env"
	maxExpressionBytes = 64 << 10
	// maxVisits bounds the walk over a tree, in which a < b < c has b twice.
	maxVisits = 100_000
)

type function = func(arguments ...any) (any, error)

// translation rewrites an expression's tree so that columns, operators and
// functions become calls of ours, which are exact and know NULL.
type translation struct {
	*expression
	// table is nil for a check of all but the columns' names.
	table   *model.Table
	lookups *lookups
	config  *conf.Config
	// variables are the names that `let` has declared around the present node.
	variables []string
	visits    int
	err       error
}

// term is a translated node.
type term struct {
	node ast.Node
	// result has Type "" if it is not known.
	result model.Column
	// column is the source column that the term is, or -1.
	column int
}

// compile returns nil for an empty text.
func compile(label, text string, table *model.Table, lookups *lookups) (*expression, error) {
	if text == "" {
		return nil, nil
	}
	t := &translation{expression: &expression{label: label}, table: table, lookups: lookups, config: conf.CreateNew()}
	tree, err := parse(text, t.config)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", label, err)
	}
	t.copies, _ = t.columnName(tree.Node)
	root := t.translate(tree.Node)
	ast.Walk(&root.node, meter{t})
	if tree.Node, t.result = root.node, root.result; t.err == nil {
		t.program, t.err = compiler.Compile(tree, t.config)
	}
	if t.err != nil {
		return nil, fmt.Errorf("%s: %w", label, t.err)
	}
	return t.expression, nil
}

// parse first turns the numbers that the parser would round or refuse into calls of decimal.
func parse(text string, config *conf.Config) (*parser.Tree, error) {
	if len(text) > maxExpressionBytes {
		return nil, errors.New("an expression has at most 64 KiB")
	}
	tokens, err := lexer.Lex(file.NewSource(text))
	var tree *parser.Tree
	if err == nil {
		var exact strings.Builder
		runes, done := []rune(text), 0
		for _, token := range tokens {
			digits := strings.ReplaceAll(token.Value, "_", "")
			if _, notSmall := strconv.Atoi(digits); token.Kind == lexer.Number && notSmall != nil && strings.Trim(digits, "0123456789.") == "" {
				fmt.Fprintf(&exact, "%s decimal(%q)", string(runes[done:token.From]), digits)
				done = token.To
			}
		}
		tree, err = parser.ParseWithConfig(exact.String()+string(runes[done:]), config)
	}
	if err != nil {
		return nil, fmt.Errorf("%w in %.200q; expressions are expr-lang and not SQL, as in: a == 1 and b != nil", withoutSnippet(err), text)
	}
	return tree, nil
}

func (t *translation) fail(format string, args ...any) term {
	if t.err == nil {
		t.err = fmt.Errorf(format, args...)
	}
	return untyped(&ast.NilNode{})
}

func untyped(node ast.Node) term { return term{node, model.Column{Nullable: true}, -1} }

// call returns a call of a Go function.
func (t *translation) call(result model.Column, f function, arguments ...term) term {
	name := "#" + strconv.Itoa(len(t.config.Functions))
	t.config.Functions[name] = &builtin.Function{Name: name, Func: f}
	return term{&ast.CallNode{Callee: &ast.IdentifierNode{Value: name}, Arguments: nodes(arguments)}, result, -1}
}

func nodes(terms []term) []ast.Node {
	list := make([]ast.Node, len(terms))
	for i := range terms {
		list[i] = terms[i].node
	}
	return list
}

func (t *translation) each(list []ast.Node) []term {
	terms := make([]term, len(list))
	for i := range list {
		terms[i] = t.translate(list[i])
	}
	return terms
}

// inner translates an optional part of a node, and discards its type.
func (t *translation) inner(node ast.Node) ast.Node {
	if node == nil {
		return nil
	}
	return t.translate(node).node
}

func (t *translation) translate(node ast.Node) term {
	if t.visits++; t.visits > maxVisits {
		return t.fail("the expression is too large")
	}
	if name, isColumn := t.columnName(node); isColumn {
		return t.column(name, valueOf)
	}
	switch n := node.(type) {
	case *ast.BoolNode:
		return term{n, booleanType(), -1}
	case *ast.IntegerNode:
		return term{n, model.Column{Type: "bigint"}, -1}
	case *ast.FloatNode:
		return term{n, model.Column{Type: "double"}, -1}
	case *ast.StringNode:
		return term{n, textType(len([]rune(n.Value))), -1}
	case *ast.BytesNode:
		return term{&ast.StringNode{Value: string(n.Value)}, model.Column{Type: "longblob"}, -1}
	case *ast.IdentifierNode:
		if n.Value == wholeRow {
			return t.fail(`name a column in quotes, as in $env["order total"]`)
		}
	case *ast.UnaryNode:
		return t.unary(n.Operator, t.translate(n.Node))
	case *ast.BinaryNode:
		return t.binary(n.Operator, t.translate(n.Left), t.translate(n.Right))
	case *ast.ConditionalNode:
		yes, no := t.translate(n.Exp1), t.translate(n.Exp2)
		return term{&ast.ConditionalNode{Cond: t.is(true, t.translate(n.Cond)), Exp1: yes.node, Exp2: no.node}, eitherType(yes, no), -1}
	case *ast.BuiltinNode:
		return t.builtin(n)
	case *ast.CallNode:
		if name, named := n.Callee.(*ast.IdentifierNode); named {
			return t.function(name.Value, n.Arguments)
		}
		return untyped(&ast.CallNode{Callee: t.inner(n.Callee), Arguments: nodes(t.each(n.Arguments))})
	case *ast.VariableDeclaratorNode:
		value := t.inner(n.Value)
		t.variables = append(t.variables, n.Name)
		body := t.translate(n.Expr)
		t.variables = t.variables[:len(t.variables)-1]
		return term{&ast.VariableDeclaratorNode{Name: n.Name, Value: value, Expr: body.node}, body.result, -1}
	case *ast.SliceNode:
		whole := t.translate(n.Node)
		return t.buildingCall("slice", sliceType(whole.result), slicer(whole.result), whole, t.bound(n.From, 0), t.bound(n.To, math.MaxInt))
	case *ast.MemberNode:
		if name, named := n.Property.(*ast.StringNode); named && n.Method && name.Value == "Local" {
			return t.fail("Local() depends on the machine that runs the job")
		}
		return untyped(&ast.MemberNode{Node: t.inner(n.Node), Property: t.inner(n.Property), Optional: n.Optional, Method: n.Method})
	case *ast.ChainNode:
		return untyped(&ast.ChainNode{Node: t.inner(n.Node)})
	case *ast.PredicateNode:
		return untyped(&ast.PredicateNode{Node: t.inner(n.Node)})
	case *ast.SequenceNode:
		return untyped(&ast.SequenceNode{Nodes: nodes(t.each(n.Nodes))})
	case *ast.ArrayNode:
		return untyped(&ast.ArrayNode{Nodes: nodes(t.each(n.Nodes))})
	case *ast.MapNode:
		return untyped(&ast.MapNode{Pairs: nodes(t.each(n.Pairs))})
	case *ast.PairNode:
		return untyped(&ast.PairNode{Key: t.inner(n.Key), Value: t.inner(n.Value)})
	}
	return untyped(node)
}

func (t *translation) bound(node ast.Node, byDefault int) term {
	if node == nil {
		node = &ast.IntegerNode{Value: byDefault}
	}
	return t.translate(node)
}

// columnName returns the column that a node names, if it names one.
func (t *translation) columnName(node ast.Node) (string, bool) {
	switch n := node.(type) {
	case *ast.IdentifierNode:
		if n.Value != wholeRow && !slices.Contains(t.variables, n.Value) {
			return n.Value, true
		}
	case *ast.MemberNode:
		row, isName := n.Node.(*ast.IdentifierNode)
		if name, isText := n.Property.(*ast.StringNode); isName && isText && row.Value == wholeRow {
			return name.Value, true
		}
	}
	return "", false
}

// column reads a column of the row through read.
func (t *translation) column(name string, read func(*model.Column, model.Value) (any, error)) term {
	if t.table == nil {
		return untyped(&ast.NilNode{})
	}
	at := t.table.Index(name)
	if at < 0 {
		return t.fail("%w (text needs quotes inside the expression, and NULL is nil)", errNoColumn(t.table, name))
	}
	if !slices.Contains(t.reads, at) {
		t.reads = append(t.reads, at)
	}
	column := &t.table.Columns[at]
	reading := t.call(plain(*column), func(arguments ...any) (any, error) {
		return arguments[0].(*evaluation).read(column, at, read)
	}, untyped(&ast.IdentifierNode{Value: wholeRow}))
	reading.column = at
	return reading
}
