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

// lookBytes bounds the rows that one look keeps, unless they belong to one key.
const lookBytes = 32 << 20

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
	// feed and want are the first wanted one, and have the first found one.
	feed       *side
	want, have sighting
}

// look reads the rows of some keys of a group: first the feeds, then the copies.
type look struct {
	group    *group
	keys     []string
	versions map[string][]*version
	// whole asks for every column, as a repair needs.
	whole bool
	// hints, if set, finds the keys' rows in the feeds that have no index for them.
	hints    map[string][]hint
	bytes    int
	sessions map[*server]*session
	postgres map[*server]*postgres.Conn
}

func newLook(g *group, keys []string) *look {
	l := &look{group: g, keys: keys, versions: make(map[string][]*version, len(keys)),
		sessions: map[*server]*session{}, postgres: map[*server]*postgres.Conn{}}
	for _, key := range keys {
		l.versions[key] = nil
	}
	return l
}

// close releases the look's locks and snapshots.
func (l *look) close() {
	for _, lent := range l.sessions {
		lent.giveBack(lent.Exec("ROLLBACK"))
	}
	for _, conn := range l.postgres {
		conn.Close()
	}
	clear(l.sessions)
	clear(l.postgres)
}

// pin fixes the moment as of which the sides are read, unless it is fixed already.
func (l *look) pin(ctx context.Context, sides []*side) error {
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
func (l *look) read(ctx context.Context, sides []*side, lock bool) error {
	if err := l.pin(ctx, sides); err != nil {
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
		note := func(seen sighting) error { return l.note(s, seen) }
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

func (l *look) columns(s *side) (columns []int) {
	for i := range s.table.Columns {
		// A row without a key is named by its short values.
		if l.whole || slices.Contains(s.needed, i) || l.group.key == nil && !isLong(&s.table.Columns[i]) {
			columns = append(columns, i)
		}
	}
	return columns
}

func (l *look) note(from *side, seen sighting) error {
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
		v.feed, v.want, count = from, seen, v.wanted
	}
	if count == 1 {
		l.bytes += seen.row.Size()
	}
	if l.bytes > lookBytes && len(l.keys) > 1 {
		return errTooLarge
	}
	return nil
}

// lockTables stops all use of the feeds until the returned function is called. It
// takes write locks, as a request for a read lock starves behind steady writers.
func (l *look) lockTables(ctx context.Context) (unlock func(), err error) {
	var locked []*session
	unlock = func() {
		for _, lent := range locked {
			lent.giveBack(lent.Exec("UNLOCK TABLES", "SET lock_wait_timeout = DEFAULT"))
		}
		locked = nil
	}
	tables := map[*server][]string{}
	for _, feed := range l.group.feeds {
		tables[feed.server] = append(tables[feed.server], feed.table.Name.Quoted()+" WRITE")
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
func (l *look) differing() []string {
	return slices.DeleteFunc(slices.Clone(l.keys), func(key string) bool {
		return !slices.ContainsFunc(l.versions[key], func(v *version) bool { return v.wanted != v.found })
	})
}

// finding is a difference, and the rows that make it.
type finding struct {
	Difference
	copy *side
	// lacking is what the shard should gain, if anything, and surplus what it should lose.
	lacking *version
	surplus []*version
}

func (l *look) findings(key string) (findings []finding) {
	for shard, held := range l.group.copies {
		f := finding{copy: held}
		var wanted, surplus int64
		var feeds []string
		for _, v := range l.versions[key] {
			if v.shard != shard {
				continue
			}
			if wanted += v.wanted; v.wanted > 0 {
				feeds = append(feeds, v.feed.String())
			}
			if v.wanted > v.found {
				f.lacking, f.Key = v, v.feed.describe(v.want.shaped)
			} else if v.wanted < v.found {
				f.surplus, f.Key = append(f.surplus, v), held.describe(v.have.shaped)
				surplus += v.found - v.wanted
			}
		}
		switch {
		case f.lacking == nil && f.surplus == nil:
			continue
		case f.lacking == nil:
			f.Kind, f.Rows = Extra, surplus
		case wanted > 1 && l.group.key != nil:
			f.Kind, f.Rows, f.Detail = Collision, 1, fmt.Sprintf("%d rows of %s have this key", wanted, strings.Join(slices.Compact(feeds), " and "))
		case f.surplus == nil:
			f.Kind, f.Rows = Missing, f.lacking.wanted-f.lacking.found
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
func (l *look) wantedOf(key string) string {
	var parts []string
	for _, v := range l.versions[key] {
		if v.wanted > 0 {
			parts = append(parts, fmt.Sprint(v.shard, v.content, v.wanted))
		}
	}
	slices.Sort(parts)
	return strings.Join(parts, "")
}
