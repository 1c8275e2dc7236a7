package query

import "strings"

// ownProcedure starts the statements with which a job talks to the cluster.
const ownProcedure = "CALL binraft ."

// callProcedure takes string literals only, and answers with at most one row.
func (st *statement) callProcedure(c *cursor) (*table, error) {
	name := strings.ToLower(c.written())
	var arguments []string
	if c.Accept("(") && !c.Accept(")") {
		for more := true; more; more = c.Accept(",") {
			arguments = append(arguments, c.quoted())
		}
		if !c.Accept(")") {
			c.expected("a closing parenthesis")
		}
	}
	if err := c.end(); err != nil {
		return nil, err
	}
	cells, err := st.backend.Call(brief(name), arguments)
	if err != nil || len(cells) == 0 {
		return nil, err
	}
	rows, values := newTable(), make([]value, len(cells))
	for i, cell := range cells {
		values[i] = text(cell.Text)
		rows.addColumn(cell.Column, values[i])
	}
	rows.addRow(values...)
	return rows, nil
}
