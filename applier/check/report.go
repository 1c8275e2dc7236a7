package check

import (
	"cmp"
	"slices"
)

// MostShown is how many differences of a table a report names. It counts all.
const MostShown = 100

// Values of Report.Result.
const (
	Equal     = "equal"
	Different = "different"
	// Unsettled is for a check whose only differences are ones that the job may yet remove.
	Unsettled = "unsettled"
)

// Values of Difference.Kind.
const (
	Changed = "changed"
	Missing = "missing"
	Extra   = "extra"
	// Collision is a key under which several source rows go to one place.
	Collision = "collision"
)

// Report is the outcome of a check.
type Report struct {
	Result   string   `json:"result"`
	Tables   []*Table `json:"tables"`
	Warnings []string `json:"warnings,omitempty"`
}

// Table is the outcome for one table of one target, with all its shards.
type Table struct {
	// Target is the target's place in the job file.
	Target int    `json:"target"`
	Name   string `json:"table"`
	// Rows counts the source rows that belong in the table.
	Rows       int64 `json:"rows"`
	Changed    int64 `json:"changed"`
	Missing    int64 `json:"missing"`
	Extra      int64 `json:"extra"`
	Collisions int64 `json:"collisions"`
	// Unsettled counts the keys that are known neither to be equal nor to differ, and Reason says why.
	Unsettled int64  `json:"unsettled"`
	Reason    string `json:"reason,omitempty"`
	// Problems are differences of definition. The rows of a table that has one are not compared.
	Problems    []string     `json:"problems,omitempty"`
	Differences []Difference `json:"differences,omitempty"`
	// Repaired counts the differences that are gone, and Repairs names the first of them.
	Repaired int64        `json:"repaired"`
	Repairs  []Difference `json:"repairs,omitempty"`
	// Unrepaired says why some row could not be written.
	Unrepaired string `json:"unrepaired,omitempty"`
}

// Difference is a key whose rows differ on one shard. In a table without a key, it is a row.
type Difference struct {
	Kind string `json:"kind"`
	Key  string `json:"key"`
	// Rows is more than 1 only for equal rows in a table without a key.
	Rows   int64  `json:"rows"`
	Shard  *int   `json:"shard,omitempty"`
	Detail string `json:"detail,omitempty"`
}

// differs tells whether the table is known to differ.
func (t *Table) differs() bool { return len(t.Problems)+len(t.Differences) > 0 }

func (t *Table) add(d Difference) {
	switch d.Kind {
	case Changed:
		t.Changed += d.Rows
	case Missing:
		t.Missing += d.Rows
	case Extra:
		t.Extra += d.Rows
	case Collision:
		t.Collisions += d.Rows
	}
	t.Differences = appendShown(t.Differences, d)
}

func (t *Table) leaveUnsettled(keys int, reason string) {
	if keys > 0 {
		t.Unsettled, t.Reason = t.Unsettled+int64(keys), reason
	}
}

func appendShown(shown []Difference, more ...Difference) []Difference {
	return append(shown, more[:min(len(more), MostShown-len(shown))]...)
}

func newReport(tables []*Table) *Report {
	report := &Report{Result: Equal, Tables: tables}
	// Shorter first puts numbers in their order.
	byKey := func(a, b Difference) int {
		return cmp.Or(cmp.Compare(len(a.Key), len(b.Key)), cmp.Compare(a.Key, b.Key))
	}
	for _, table := range tables {
		slices.SortStableFunc(table.Differences, byKey)
		slices.SortStableFunc(table.Repairs, byKey)
		if table.differs() {
			report.Result = Different
		} else if table.Unsettled > 0 && report.Result == Equal {
			report.Result = Unsettled
		}
	}
	return report
}
