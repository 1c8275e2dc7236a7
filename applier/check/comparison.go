package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/connector/postgres"
	"binraft/internal/mysql/client"
)

// comparisonBytes bounds the rows that one comparison keeps, unless they belong to one key.
const comparisonBytes = 32 << 20

var (
	errTooLarge = errors.New("the rows of these keys do not fit in memory together")
	errBusy     = errors.New("the rows are locked, or the job is too far behind to hold them")
)

// version is all rows of one key that have the same content and shard.
type version struct {
	shard   int
	content [16]byte
	// wanted counts such rows on the sources, and found those on the shard.
	wanted, found int64
	// want is the first such row that was read from source, and have the first from the shard.
	source     *side
	want, have scannedRow
}

// comparison reads the rows of some keys of a group: first the source tables, then the copies.
type comparison struct {
	group    *group
	keys     []string
	versions map[string][]*version
	// whole asks for every column, as a repair needs.
	whole bool
	// hints, if set, finds the keys' rows in the source tables that have no index for them.
	hints    map[string][]hint
	bytes    int
	sessions map[*server]*session
	postgres map[*server]*postgres.Conn
}

func newComparison(g *group, keys []string) *comparison {
	l := &comparison{group: g, keys: keys, versions: make(map[string][]*version, len(keys)),
		sessions: map[*server]*session{}, postgres: map[*server]*postgres.Conn{}}
	for _, key := range keys {
		l.versions[key] = nil
	}
	return l
}

// close releases the locks and snapshots.
func (l *comparison) close() {
	for _, lent := range l.sessions {
		lent.giveBack(lent.Exec("ROLLBACK"))
	}
	for _, conn := range l.postgres {
		conn.Close()
	}
	clear(l.sessions)
	clear(l.postgres)
}

// snapshot fixes the moment as of which the sides are read, unless it is fixed already.
func (l *comparison) snapshot(ctx context.Context, sides []*side) error {
	for _, s := range sides {
		if l.postgres[s.server] != nil || l.sessions[s.server] != nil {
			continue
		}
		if s.server.postgres {
			conn, err := postgres.Connect(ctx, s.server.url)
			if err != nil {
				return err
			}
			l.postgres[s.server] = conn
			if err := conn.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", "SELECT 1"); err != nil {
				return err
			}
			continue
		}
		lent, err := s.server.borrow(ctx)
		if err != nil {
			return err
		}
		l.sessions[s.server] = lent
		if err := lent.Exec("START TRANSACTION WITH CONSISTENT SNAPSHOT"); err != nil {
			return err
		}
	}
	return nil
}

// read notes the sides' rows. With lock, nobody can change them, or add one, until close.
func (l *comparison) read(ctx context.Context, sides []*side, lock bool) error {
	if err := l.snapshot(ctx, sides); err != nil {
		return err
	}
	for _, s := range sides {
		chosen := s.selectKeys(l.keys)
		if chosen.columns == nil && l.hints != nil {
			chosen = s.selectHinted(l.keys, l.hints)
		}
		if chosen.columns != nil && chosen.keys == nil {
			continue
		}
		note := func(seen scannedRow) error { return l.note(s, seen) }
		if s.server.postgres {
			if err := s.readPostgres(ctx, l.postgres[s.server], l.columns(s), chosen, note); err != nil {
				return err
			}
			continue
		}
		conn, where := l.sessions[s.server].Bulk, chosen.where(s.table)
		if lock && len(l.keys) > 1 && conn.AtLeast(8, 0, 1) {
			// Waiting for one row while holding another could make an application's transaction a deadlock's victim.
			where += " FOR SHARE NOWAIT"
		} else if lock {
			where += " LOCK IN SHARE MODE"
		}
		if err := s.read(conn, l.columns(s), where, note); err != nil {
			return busy(err)
		}
	}
	return nil
}

// busy turns the refusal of a lock into errBusy.
func busy(err error) error {
	const lockNowait = 3572
	switch client.ErrorCode(err) {
	case mysql.ER_LOCK_WAIT_TIMEOUT, mysql.ER_LOCK_DEADLOCK, lockNowait:
		return errBusy
	}
	return err
}

func (l *comparison) columns(s *side) (columns []int) {
	for i := range s.table.Columns {
		// A row without a key is named by its short values.
		if l.whole || slices.Contains(s.needed, i) || l.group.key == nil && !isLong(&s.table.Columns[i]) {
			columns = append(columns, i)
		}
	}
	return columns
}

func (l *comparison) note(from *side, seen scannedRow) error {
	versions, asked := l.versions[seen.key]
	if !asked {
		return nil
	}
	i := slices.IndexFunc(versions, func(v *version) bool { return v.shard == seen.shard && v.content == seen.content })
	if i < 0 {
		i, versions = len(versions), append(versions, &version{shard: seen.shard, content: seen.content})
		l.versions[seen.key] = versions
	}
	v := versions[i]
	var count int64
	if from.route == nil {
		v.found++
		v.have, count = seen, v.found
	} else {
		v.wanted++
		v.source, v.want, count = from, seen, v.wanted
	}
	if count == 1 {
		l.bytes += seen.row.Size()
	}
	if l.bytes > comparisonBytes && len(l.keys) > 1 {
		return errTooLarge
	}
	return nil
}

// lockTables stops all use of the source tables until the returned function is called. It
// takes write locks, as a request for a read lock starves behind steady writers.
func (l *comparison) lockTables(ctx context.Context) (unlock func(), err error) {
	var locked []*session
	unlock = func() {
		for _, lent := range locked {
			lent.giveBack(lent.Exec("UNLOCK TABLES", "SET lock_wait_timeout = DEFAULT"))
		}
		locked = nil
	}
	tables := map[*server][]string{}
	for _, source := range l.group.sources {
		tables[source.server] = append(tables[source.server], source.table.Name.Quoted()+" WRITE")
	}
	for from, names := range tables {
		lent, err := from.borrow(ctx)
		if err != nil {
			return unlock, err
		}
		locked = append(locked, lent)
		if err := lent.Exec("SET lock_wait_timeout = 1", "LOCK TABLES "+strings.Join(names, ", ")); err != nil {
			return unlock, fmt.Errorf("cannot hold %s still for a moment (its user needs LOCK TABLES): %w", l.group.id.name, busy(err))
		}
	}
	return unlock, nil
}

// differing returns the keys whose rows are not as the sources have them.
func (l *comparison) differing() []string {
	return slices.DeleteFunc(slices.Clone(l.keys), func(key string) bool {
		return !slices.ContainsFunc(l.versions[key], func(v *version) bool { return v.wanted != v.found })
	})
}

// finding is a difference, and the rows that make it.
type finding struct {
	Difference
	copy *side
	// missing is the version that the shard should gain, if any, and extra those that it should lose.
	missing *version
	extra   []*version
}

func (l *comparison) findings(key string) (findings []finding) {
	for shard, target := range l.group.copies {
		f := finding{copy: target}
		var wanted, extra int64
		var sources []string
		for _, v := range l.versions[key] {
			if v.shard != shard {
				continue
			}
			if wanted += v.wanted; v.wanted > 0 {
				sources = append(sources, v.source.String())
			}
			if v.wanted > v.found {
				f.missing, f.Key = v, v.source.describe(v.want.shaped)
			} else if v.wanted < v.found {
				f.extra, f.Key = append(f.extra, v), target.describe(v.have.shaped)
				extra += v.found - v.wanted
			}
		}
		switch {
		case f.missing == nil && f.extra == nil:
			continue
		case f.missing == nil:
			f.Kind, f.Rows = Extra, extra
		case wanted > 1 && l.group.key != nil:
			f.Kind, f.Rows, f.Detail = Collision, 1, fmt.Sprintf("%d rows of %s have this key", wanted, strings.Join(slices.Compact(sources), " and "))
		case f.extra == nil:
			f.Kind, f.Rows = Missing, f.missing.wanted-f.missing.found
		default:
			f.Kind, f.Rows = Changed, 1
		}
		if l.group.shards > 0 {
			f.Shard = &shard
		}
		findings = append(findings, f)
	}
	return findings
}

// wantedOf sums up what the sources hold under a key, to tell whether it changes.
func (l *comparison) wantedOf(key string) string {
	var parts []string
	for _, v := range l.versions[key] {
		if v.wanted > 0 {
			parts = append(parts, fmt.Sprint(v.shard, v.content, v.wanted))
		}
	}
	slices.Sort(parts)
	return strings.Join(parts, "")
}
