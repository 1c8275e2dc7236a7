package binlog

import "binraft/applier/model"

// StatementText returns the statement in the body of a query event, in UTF-8, and the settings that its syntax depends on.
func StatementText(body []byte) (string, model.Session, error) { return new(group).readStatement(body) }
