package checkpoint

import (
	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
)

// Crossing is DDL that a two-way job has run on its target, while writes made there may have been on their way to the source.
// Those came before the DDL on the target, and come after it on the source.
type Crossing struct {
	// Table is where such a write lands on the source. Now is the table that has, or lacks, its row on the target.
	Table model.Name `json:"table"`
	Now   model.Name `json:"now"`
	// Through has all that the target had when the DDL was done. It is empty until that is known.
	Through gtid.Set `json:"through,omitzero"`
	// End is the source's transaction that brought the first write beyond Through.
	End gtid.GTID `json:"end,omitzero"`
}

// Forward is DDL that a two-way job's target has had, and that lies ahead in the source's log.
// Until then, the table's rows are fitted to what it will be.
type Forward struct {
	// Before is the table now, and After as of so many Statements on it. After is nil if it is dropped.
	Before     *model.Table `json:"before"`
	After      *model.Table `json:"after,omitempty"`
	Statements int          `json:"statements"`
	// Until is the first of those statements.
	Until gtid.GTID `json:"until"`
}
