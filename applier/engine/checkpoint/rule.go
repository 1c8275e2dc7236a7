package checkpoint

// Rule is the outline of a rule under which rows were written. Expressions may hold secrets, so it has their digests.
type Rule struct {
	Table string `json:"table"`
	To    string `json:"to,omitempty"`
	Where string `json:"where,omitempty"`
	// Shards is a digest of shard_by and buckets.
	Shards    string       `json:"shards,omitempty"`
	Broadcast bool         `json:"broadcast,omitempty"`
	Columns   []ColumnRule `json:"columns,omitempty"`
}

// ColumnRule has no Value for a column that is dropped. Copies names the column that is all of its expression.
type ColumnRule struct {
	Name   string `json:"name"`
	Value  string `json:"value,omitempty"`
	Copies string `json:"copies,omitempty"`
}

// Stop says which parts of a table's rule a job stopped at. An edit of those is the way on.
type Stop struct {
	// Table has the name on the source or on a target.
	Table string `json:"table"`
	// Parts are "where", "shard_by" or "column NAME", in lower case.
	Parts []string `json:"parts"`
	// ByDDL tells that a statement, and not a row, was the cause.
	ByDDL bool `json:"by_ddl,omitempty"`
}
