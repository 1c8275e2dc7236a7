package checkpoint

import (
	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
)

// Rebuild is an online schema change under way: a tool fills Ghost, which is to take the place of Table.
type Rebuild struct {
	Ghost model.Name `json:"ghost"`
	Table model.Name `json:"table"`
	// Origins has, by the ID of each of the ghost's columns that comes from the table, its ID there.
	Origins map[int]int `json:"origins"`
	// Unclaimed tells a ghost that the job would select, and that nothing but its name has yet shown to be a tool's.
	Unclaimed bool `json:"unclaimed,omitempty"`
	// Doubt, if set, says why the digests prove nothing.
	Doubt string `json:"doubt,omitempty"`
	// GhostRows is the digest of all that the log has put into the ghost.
	GhostRows Digest `json:"ghost_rows,omitzero"`
	// TableRows, once Scanned, is that of the table: of its rows at Snapshot, and of its changes since.
	TableRows Digest   `json:"table_rows,omitzero"`
	Scanned   bool     `json:"scanned,omitempty"`
	Snapshot  gtid.Set `json:"snapshot,omitzero"`
	// Through has all DDL that the scan can have met.
	Through gtid.Set `json:"through,omitzero"`
	// Replaced is the table's last definition, between the two statements of a tool that first takes the table away.
	Replaced *model.Table `json:"replaced,omitempty"`
}

// Digest is the same for equal sets of rows, in whatever order they were added and removed.
type Digest struct {
	Rows int64 `json:"rows"`
	// Columns has a sum of hashes for each column, by its ID.
	Columns map[int]uint64 `json:"columns"`
}

// Add adds the rows of another digest.
func (d *Digest) Add(other Digest) {
	if d.Rows += other.Rows; d.Columns == nil {
		d.Columns = map[int]uint64{}
	}
	for id, sum := range other.Columns {
		d.Columns[id] += sum
	}
}
