package postgres

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// layouts has a writer's vetted Layout of each table. It is safe for concurrent use.
type layouts struct {
	policy endpoint.Policy

	mu    sync.Mutex
	known map[*model.Table]*vettedLayout
}

type vettedLayout struct {
	*Layout
	// version is that of the table before it was described.
	version string
	// raised tells that the stream has taken the sequences above the rows that were there. Only Apply uses it.
	raised bool
}

// versionsSQL gives, for each table of the array, a number that changes with its columns, defaults, triggers and rules.
const versionsSQL = `
SELECT (SELECT sum(xmin::text::bigint) FROM (
    SELECT xmin FROM pg_attribute WHERE attrelid = t
    UNION ALL SELECT xmin FROM pg_attrdef WHERE adrelid = t
    UNION ALL SELECT xmin FROM pg_rewrite WHERE ev_class = t
    UNION ALL SELECT xmin FROM pg_trigger WHERE tgrelid = ANY (ARRAY(SELECT relid::oid FROM pg_partition_tree(t)) || t::oid)) parts)
FROM unnest(ARRAY[%s]) WITH ORDINALITY u(t, n) ORDER BY n`

func (s *layouts) get(ctx context.Context, conn *Conn, table *model.Table) (*vettedLayout, error) {
	current, err := s.current(ctx, conn, []*model.Table{table})
	return current[table], err
}

// current returns the layouts of tables as they are now: one that somebody has changed on the target is described and vetted anew.
func (s *layouts) current(ctx context.Context, conn *Conn, tables []*model.Table) (map[*model.Table]*vettedLayout, error) {
	names := make([]string, len(tables))
	for i, table := range tables {
		names[i] = "to_regclass(" + Literal(QuoteName(table.Name)) + ")"
	}
	versions, err := conn.Query(ctx, fmt.Sprintf(versionsSQL, strings.Join(names, ", ")))
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	current := map[*model.Table]*vettedLayout{}
	for i, table := range tables {
		if known := s.known[table]; known == nil || known.version != versions[i][0].Text {
			l, err := s.load(ctx, conn, table)
			if err != nil {
				return nil, err
			}
			s.known[table] = &vettedLayout{Layout: l, version: versions[i][0].Text}
		}
		current[table] = s.known[table]
	}
	return current, nil
}

func (s *layouts) load(ctx context.Context, conn *Conn, table *model.Table) (*Layout, error) {
	described, err := conn.mustDescribe(ctx, table.Name)
	if err != nil {
		return nil, err
	}
	found, err := conn.newReport(ctx)
	if err != nil {
		return nil, err
	}
	found.vetTable(s.policy, table, described)
	if err := found.err(); err != nil {
		return nil, err
	}
	return described.layout(table)
}

// forget drops all, as DDL has made new versions of the definitions.
func (s *layouts) forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.known)
}
