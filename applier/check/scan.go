package check

import (
	"context"
	"hash/maphash"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"binraft/applier/connector/postgres"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
)

const chunkRows = 20_000

// scan reads every side of a group once, chunk by chunk and without locks. The keys that
// it leaves in keySums are only suspects, as the chunks are read at different moments.
type scan struct {
	*Checker
	group   *group
	keySums *keySums
	tasks   *errgroup.Group
	rows    atomic.Int64
}

func (c *Checker) scan(ctx context.Context, g *group, suspects *keySums) (rows int64, err error) {
	s := &scan{Checker: c, group: g, keySums: suspects}
	s.tasks, ctx = errgroup.WithContext(ctx)
	if g.summed {
		s.tasks.Go(func() error { return s.eachChunk(ctx, g.sources[0], s.compareSums) })
	} else {
		// The sides advance together, so that rows in the same order cancel out in memory.
		for _, from := range g.sides() {
			s.tasks.Go(func() error { return s.addRows(ctx, from) })
		}
	}
	err = s.tasks.Wait()
	return s.rows.Load(), err
}

// start runs a task in the background, once one of the workers is free.
func (s *scan) start(ctx context.Context, task func() error) error {
	if err := s.workers.Acquire(ctx, 1); err != nil {
		return err
	}
	s.tasks.Go(func() error {
		defer s.workers.Release(1)
		return task()
	})
	return nil
}

// eachChunk starts work for each chunk. The conditions cover every possible key, and not only the side's own.
func (s *scan) eachChunk(ctx context.Context, from *side, work func(ctx context.Context, where string) error) error {
	index := orderOf(from.table)
	for after := model.Row(nil); ; {
		through, err := s.nextBound(ctx, from, index, after)
		if err != nil {
			return err
		}
		where := index.between(after, through)
		if err := s.start(ctx, func() error { return work(ctx, where) }); err != nil || through == nil {
			return err
		}
		after = through
	}
}

func (s *scan) nextBound(ctx context.Context, from *side, index order, after model.Row) (bound model.Row, err error) {
	if index == nil {
		return nil, nil
	}
	if err := s.workers.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.workers.Release(1)
	err = from.server.do(ctx, func(conn *client.Bulk) error {
		return scanStored(conn, index.boundSQL(from.table.Name, after, chunkRows), func(texts [][]byte) error {
			for i, part := range index {
				bound = append(bound, readValue(part.column, texts[i]))
			}
			return nil
		})
	})
	return bound, err
}

func (s *scan) weight(from *side, seen scannedRow) uint64 {
	type placed struct {
		shard   int
		content [16]byte
	}
	weight := maphash.Comparable(s.seed, placed{seen.shard, seen.content})
	if from.route == nil {
		return -weight
	}
	return weight
}

// addRows adds the weight of each row of a side to keySums.
func (s *scan) addRows(ctx context.Context, from *side) error {
	enter := func(seen scannedRow) error {
		if from.route != nil && (seen.shard == 0 || !from.route.Broadcast) {
			s.rows.Add(1)
		}
		return s.keySums.add(seen.key, s.weight(from, seen))
	}
	if from.server.postgres {
		return s.start(ctx, func() error {
			conn, err := postgres.Connect(ctx, from.server.url)
			if err != nil {
				return err
			}
			defer conn.Close()
			return from.readPostgres(ctx, conn, from.needed, selection{}, enter)
		})
	}
	return s.eachChunk(ctx, from, func(ctx context.Context, where string) error {
		return from.server.do(ctx, func(conn *client.Bulk) error { return from.read(conn, from.needed, where, enter) })
	})
}

// compareSums has each server sum a chunk, and reads its rows' digests only if the sums differ.
func (s *scan) compareSums(ctx context.Context, where string) error {
	sides := s.group.sides()
	sums := make([]chunkSum, len(sides))
	var summing errgroup.Group
	for i, from := range sides {
		summing.Go(func() (err error) {
			sums[i], err = from.sum(ctx, where)
			return err
		})
	}
	if err := summing.Wait(); err != nil {
		return err
	}
	s.rows.Add(sums[0].rows)
	for _, sum := range sums {
		if sum != sums[0] {
			return s.compareRows(ctx, where)
		}
	}
	return nil
}

func (s *scan) compareRows(ctx context.Context, where string) error {
	chunk := newKeySums(keySumsBytes / 4)
	defer chunk.close()
	for _, from := range s.group.sides() {
		err := from.server.do(ctx, func(conn *client.Bulk) error {
			return from.read(conn, from.needed, where, func(seen scannedRow) error { return chunk.add(seen.key, s.weight(from, seen)) })
		})
		if err != nil {
			return err
		}
	}
	return chunk.drain(func(key string) error { return s.keySums.add(key, 1) })
}
