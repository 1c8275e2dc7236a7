// Package onlineddl turns the work of gh-ost, pt-online-schema-change and Spirit into one ALTER.
//
// Such a tool creates a ghost table, alters it, fills it from the table, and swaps the two by a rename. The log has
// the ghost's rows, but not where they came from, and a name proves nothing. So the Tracker keeps a digest of each
// of the two tables, after the table's rule. Only if they agree at the swap would an ALTER give the targets the
// ghost's rows. Otherwise the table is resynced.
//
// The ghost's digest comes from the log. The table's comes from a scan of the source while the tool works, and from the
// log since. A job that comes too late for that scans the target's table at the swap, or else the retired table on the source.
package onlineddl

import (
	"context"
	"sync"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/engine/throttle"
	"binraft/applier/model"
)

// Tracker follows the checkpoint's Rebuilds. Its methods belong to the goroutine that replays the job.
type Tracker struct {
	*pipeline.Router
	// OpenReader opens a source or a target for the caller alone. The reader ends with its context.
	OpenReader func(context.Context, endpoint.URL) (endpoint.ReaderParts, error)
	// Watch makes a scan give way to a busy source.
	Watch *throttle.Watch
	// Hides tells that wildcards are to leave working tables out, which only a job that can resync may do.
	Hides bool

	work  map[pipeline.SourceTable]*work
	scans sync.WaitGroup
}

// work is what a Rebuild needs beside the checkpoint. It is found by the ghost.
type work struct {
	// ghost and table are for the present definitions, once a row has come.
	ghost, table *hasher
	// ghostRows and tableRows have the changes that are ahead of the job's position.
	ghostRows, tableRows checkpoint.Digest
	scan                 *scan
}

// Close ends the scans.
func (t *Tracker) Close() {
	for ghost := range t.work {
		t.drop(ghost)
	}
	t.scans.Wait()
}

func (t *Tracker) drop(ghost pipeline.SourceTable) {
	if w := t.work[ghost]; w != nil && w.scan != nil {
		w.scan.cancel()
	}
	delete(t.work, ghost)
}

// Resume comes before a replay, and after DDL. It forgets what is ahead of the checkpoint, and starts the scans that are due.
func (t *Tracker) Resume(ctx context.Context) {
	if t.work == nil {
		t.work = map[pipeline.SourceTable]*work{}
	}
	current := map[pipeline.SourceTable]bool{}
	for i, src := range t.Sources {
		lineage := &t.Checkpoint.Sources[i].Lineage
		src.Rules.Hide(lineage.Working)
		for _, rebuild := range lineage.Rebuilds {
			ghost := pipeline.SourceTable{Source: i, Name: rebuild.Ghost}
			if current[ghost] = rebuild.Doubt == ""; !current[ghost] {
				continue
			} else if w := t.work[ghost]; w != nil {
				*w = work{scan: w.scan}
			} else if t.work[ghost] = new(work); !rebuild.Scanned && rebuild.Replaced == nil {
				t.work[ghost].scan = t.startScan(ctx, i, rebuild)
			}
		}
	}
	for ghost := range t.work {
		if !current[ghost] {
			t.drop(ghost)
		}
	}
}

// Doubt notes that the log lacks changes of a table, which may be part of a rebuild.
func (t *Tracker) Doubt(table pipeline.SourceTable, cause string) {
	for _, rebuild := range t.Checkpoint.Sources[table.Source].Lineage.Rebuilds {
		if rebuild.Doubt == "" && (rebuild.Ghost == table.Name || rebuild.Table == table.Name) {
			rebuild.Doubt = cause
		}
	}
}

// Observe takes the changes of a transaction, or of a part of one.
func (t *Tracker) Observe(transaction *model.Transaction) {
	source := transaction.Source
	for _, rebuild := range t.Checkpoint.Sources[source].Lineage.Rebuilds {
		w := t.work[pipeline.SourceTable{Source: source, Name: rebuild.Ghost}]
		scanned := w != nil && (rebuild.Scanned || w.scan != nil) && !rebuild.Snapshot.Contains(transaction.GTID)
		for i := 0; i < len(transaction.Changes) && rebuild.Doubt == ""; i++ {
			var err error
			if change := &transaction.Changes[i]; change.OnlyFor > 0 {
				continue // it is not the log's, and has a shard's names
			} else if change.Table.Name == rebuild.Ghost {
				if w.ghost == nil {
					w.ghost, err = t.ghostHasher(source, rebuild, change.Table)
				}
				if err == nil {
					err = w.ghost.change(&w.ghostRows, change)
				}
			} else if change.Table.Name == rebuild.Table && scanned {
				if w.table == nil {
					w.table, err = t.tableHasher(source, change.Table)
				}
				if err == nil {
					err = w.table.change(&w.tableRows, change)
				}
			}
			if err != nil {
				rebuild.Doubt = err.Error()
			}
		}
	}
}

// Commit follows the job's position, once that has passed all that was observed.
func (t *Tracker) Commit() {
	for i := range t.Checkpoint.Sources {
		for _, rebuild := range t.Checkpoint.Sources[i].Lineage.Rebuilds {
			w := t.work[pipeline.SourceTable{Source: i, Name: rebuild.Ghost}]
			if w == nil {
				continue
			}
			rebuild.GhostRows.Add(w.ghostRows)
			rebuild.TableRows.Add(w.tableRows)
			if w.ghostRows, w.tableRows = (checkpoint.Digest{}), (checkpoint.Digest{}); w.scan == nil || !w.scan.done.Load() {
				continue
			}
			if rebuild.Scanned = w.scan.err == nil; rebuild.Scanned {
				rebuild.TableRows.Add(w.scan.rows)
				rebuild.Through = w.scan.through
			} else {
				t.Log.Debugf("the scan of %s has failed: %v", rebuild.Table, w.scan.err)
			}
			w.scan = nil
		}
	}
}

// Unclaimed returns the ghosts of a source for which no tool has shown itself. A name such as
// _orders_new may be anybody's, so once it gets rows, a wildcard that matches it takes the table after all.
func (t *Tracker) Unclaimed(source int) (ghosts []model.Name) {
	for _, rebuild := range t.Checkpoint.Sources[source].Lineage.Rebuilds {
		if rebuild.Unclaimed {
			ghosts = append(ghosts, rebuild.Ghost)
		}
	}
	return ghosts
}
