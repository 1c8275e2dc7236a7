package state

import (
	"slices"
	"sort"

	"binraft/internal/mysql/gtid"
)

// Indexed is a file with its sparse index.
type Indexed struct {
	File
	Blocks []Block `json:"blocks,omitempty"`
}

// Block is a stretch of whole transactions.
type Block struct {
	Index  uint64   `json:"index"`
	Offset uint64   `json:"offset"`
	GTIDs  gtid.Set `json:"gtids"`
	Time   int64    `json:"time"` // the newest commit time in it
}

// clone copies what can still change: the last block of the open file.
func (f Indexed) clone() Indexed {
	if last := len(f.Blocks) - 1; last >= 0 && !f.Closed() {
		f.Blocks = slices.Clone(f.Blocks)
		f.Blocks[last].GTIDs = f.Blocks[last].GTIDs.Clone()
	}
	return f
}

// GTIDs returns the transactions in the file.
func (f Indexed) GTIDs() (set gtid.Set) {
	for _, block := range f.Blocks {
		set = set.Union(block.GTIDs)
	}
	return set
}

func (f Indexed) blockStart(i int) Position {
	return Position{File: f.Number, Index: f.Blocks[i].Index, Offset: f.Blocks[i].Offset}
}

// NearFirstOutside returns a position at most a block before the first
// transaction that is not in the set, or the end if there is none.
func (f Indexed) NearFirstOutside(set gtid.Set) Position {
	if i := slices.IndexFunc(f.Blocks, func(b Block) bool { return !set.ContainsSet(b.GTIDs) }); i >= 0 {
		return f.blockStart(i)
	}
	return f.End()
}

// NearOffset returns the last known position that is not past offset.
func (f Indexed) NearOffset(offset uint64) Position {
	if offset >= f.End().Offset {
		return f.End()
	}
	if after := sort.Search(len(f.Blocks), func(i int) bool { return f.Blocks[i].Offset > offset }); after > 0 {
		return f.blockStart(after - 1)
	}
	return f.Start()
}
