package onlineddl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/model"
	"binraft/applier/rules"
	"binraft/internal/clock"
	"binraft/internal/mysql/gtid"
)

// pinPatience is how long the replay waits for a snapshot. It must know the snapshot's position before it goes on.
const pinPatience = 3 * time.Second

// scan reads a table on its source, in the background.
type scan struct {
	cancel context.CancelFunc
	// done is set after the fields below it.
	done    atomic.Bool
	rows    checkpoint.Digest
	through gtid.Set
	err     error
}

// startScan returns nil if the source cannot serve one. The job then has the other ways to the same rows.
func (t *Tracker) startScan(ctx context.Context, source int, rebuild *checkpoint.Rebuild) *scan {
	src, at := t.Sources[source].Unopened(), &t.Checkpoint.Sources[source]
	table := at.Catalog.Table(rebuild.Table)
	h, err := t.tableHasher(source, table)
	if err != nil || !src.Snapshot.URL.IsZero() {
		return nil
	}
	s := &scan{}
	ctx, s.cancel = context.WithCancel(context.WithoutCancel(ctx))
	impatient := time.AfterFunc(pinPatience, s.cancel)
	snapshot, err := t.pin(ctx, src, rebuild, at.Position.Subtract(at.Server.Lacks))
	if impatient.Stop(); err == nil && snapshot.Locks {
		snapshot.Close()
		err = errors.New("it has no transactions, so its writers would wait")
	}
	if err != nil {
		t.Log.Debugf("no scan of %s: %v", rebuild.Table, err)
		s.cancel()
		return nil
	}
	rebuild.Snapshot, rebuild.TableRows = snapshot.Position, checkpoint.Digest{}
	t.scans.Go(func() {
		defer s.cancel()
		defer src.Reader.Close()
		defer snapshot.Close()
		s.rows, s.err = digestTable(ctx, t.Watch.Yielding(snapshot, source), table, 1, func(digest *checkpoint.Digest, row model.Row) error { return h.add(digest, row, 1) })
		if s.err == nil {
			s.through, s.err = src.MetDDL(ctx)
		}
		s.done.Store(true)
	})
	return s
}

// pin opens the source's reader, which ends with ctx, and takes a snapshot that is not behind the job.
func (t *Tracker) pin(ctx context.Context, src *pipeline.Source, rebuild *checkpoint.Rebuild, position gtid.Set) (*endpoint.Snapshot, error) {
	reader, err := t.OpenReader(ctx, src.URL)
	if err != nil {
		return nil, err
	}
	src.Use(reader)
	if err := src.AwaitExecuted(ctx, position, func(gtid.Set) {}); err != nil {
		return nil, err
	}
	// An account that may read only the table sees no ghost, and scans in any case.
	if ghost, err := reader.Definition(ctx, rebuild.Ghost); err != nil || ghost == nil {
		return nil, errors.Join(err, errors.New("the tool has finished"))
	}
	return src.Snapshots.Pin(ctx, []model.Name{rebuild.Table}, 1, t.Log)
}

// digestTable reads a whole table with so many workers.
func digestTable(ctx context.Context, reader endpoint.Reader, table *model.Table, workers int, add func(*checkpoint.Digest, model.Row) error) (sum checkpoint.Digest, err error) {
	tasks, _, err := reader.Split(ctx, table)
	if err != nil {
		return sum, err
	}
	var mutex sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for _, task := range tasks {
		group.Go(func() error {
			return reader.Read(ctx, table, task, func(page endpoint.Page) error {
				if len(page.Bad) > 0 {
					return page.Bad[0].Cause
				}
				var own checkpoint.Digest
				for _, row := range page.Rows {
					if err := add(&own, row); err != nil {
						return err
					}
				}
				mutex.Lock()
				defer mutex.Unlock()
				sum.Add(own)
				return nil
			})
		})
	}
	err = group.Wait()
	return sum, err
}

// scanRetired digests the table that a cut-over has renamed away, if the source still has it. gh-ost leaves it there.
// Its error is never retryable, so that a job streams on while its source is down.
func (t *Tracker) scanRetired(ctx context.Context, cutover *endpoint.Item) (sum checkpoint.Digest, err error) {
	defer func() {
		if err != nil {
			err = errors.New(err.Error())
		}
	}()
	src, change := t.Sources[cutover.Source].Unopened(), cutover.DDL.Tables[0]
	if change.After == nil || change.After.Unknown != "" || !src.Snapshot.URL.IsZero() {
		return sum, errGone
	}
	h, err := t.tableHasher(cutover.Source, change.Before)
	if err != nil {
		return sum, err
	}
	reader, err := t.OpenReader(ctx, src.URL)
	if err != nil {
		return sum, err
	}
	defer reader.Close()
	src.Use(reader)
	patient, cancel := context.WithTimeout(ctx, pinPatience)
	defer cancel()
	if err := src.AwaitExecuted(patient, gtid.Of(cutover.GTID), func(gtid.Set) {}); err != nil {
		return sum, err
	} else if now, err := reader.Definition(ctx, change.After.Name); err != nil || now == nil {
		return sum, cmp.Or(err, errGone)
	}
	sum, err = digestTable(ctx, t.Watch.Yielding(&endpoint.Snapshot{Reader: reader}, cutover.Source), change.After, t.Job.Workers,
		func(digest *checkpoint.Digest, row model.Row) error { return h.add(digest, row, 1) })
	if err != nil {
		return sum, err
	}
	return sum, t.checkUntouched(ctx, src, cutover, change.After.Name)
}

var errGone = errors.New("the source no longer has them")

// checkUntouched fails if DDL after a cut-over may have put another table under a name that has just been read.
func (t *Tracker) checkUntouched(ctx context.Context, src *pipeline.Source, cutover *endpoint.Item, name model.Name) error {
	met, err := src.MetDDL(ctx)
	for deadline := time.Now().Add(pinPatience); err == nil; {
		var log endpoint.LogInfo
		if log, err = src.Changes.Describe(ctx); err != nil || log.Executed.ContainsSet(met) {
			break
		} else if err = clock.Sleep(ctx, 20*time.Millisecond); time.Now().After(deadline) {
			err = errors.New("the cluster is behind the source")
		}
	}
	if err != nil {
		return err
	}
	var touched error
	start := endpoint.StreamStart{Position: t.Checkpoint.Sources[cutover.Source].Position.Union(gtid.Of(cutover.GTID)), Catalog: cutover.Catalog}
	err = src.Changes.ScanDDL(ctx, start, func(item *endpoint.Item) {
		if slices.ContainsFunc(item.DDL.Tables, func(c model.TableChange) bool { return c.Before != nil && c.Before.Name == name }) {
			touched = errGone
		}
	})
	return cmp.Or(err, touched)
}

// scanTarget digests the table that a database has, on all of its shards.
func (t *Tracker) scanTarget(ctx context.Context, m *pipeline.Mapping) (sum checkpoint.Digest, err error) {
	first, shards := t.reference()
	count := max(shards, 1)
	if m.Route.Broadcast {
		count = 1
	}
	for shard := 0; shard < count && err == nil; shard++ {
		place := shard
		if m.Route.Broadcast && shards > 0 {
			place = rules.Everywhere
		}
		var own checkpoint.Digest
		own, err = t.scanShard(ctx, t.Shards[first+shard].URL, m.Placed[first+shard], place)
		sum.Add(own)
	}
	return sum, err
}

func (t *Tracker) scanShard(ctx context.Context, url endpoint.URL, placed *model.Table, place int) (checkpoint.Digest, error) {
	reader, err := t.OpenReader(ctx, url)
	if err != nil {
		return checkpoint.Digest{}, err
	}
	defer reader.Close()
	found, err := reader.Definition(ctx, placed.Name)
	if err != nil || found == nil {
		return checkpoint.Digest{}, errors.Join(err, fmt.Errorf("%s does not show %s", url, placed.Name))
	}
	// The target's columns get the IDs of the job's. Any of its own get 0, which no column of the job's has.
	h := &hasher{shape: &model.Table{Columns: slices.Clone(found.Columns)}, added: make([]bool, len(found.Columns))}
	for i := range h.shape.Columns {
		if h.shape.Columns[i].ID = 0; placed.Index(found.Columns[i].Name) >= 0 {
			h.shape.Columns[i].ID = placed.Columns[placed.Index(found.Columns[i].Name)].ID
		}
	}
	for _, i := range placed.Identity() {
		if h.key = append(h.key, found.Index(placed.Columns[i].Name)); slices.Contains(h.key, -1) {
			return checkpoint.Digest{}, fmt.Errorf("%s on %s has no column %s", placed.Name, url, placed.Columns[i].Name)
		}
	}
	return digestTable(ctx, reader, found, t.Job.Workers, func(digest *checkpoint.Digest, row model.Row) error {
		h.addPlaced(digest, row, place, 1)
		return nil
	})
}
