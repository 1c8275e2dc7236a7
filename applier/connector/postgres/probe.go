package postgres

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// probeTimeout bounds a question to a server, with the login that it may need.
const probeTimeout = 5 * time.Second

// probeSession is a connection that is made when it is needed.
type probeSession struct {
	url  endpoint.URL
	conn *Conn
}

// query tries anew once if the session has idled, and so may have been dropped.
func (s *probeSession) query(ctx context.Context, sql string, args ...string) (rows []model.Row, err error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if s.conn != nil {
		if rows, err = s.conn.Query(ctx, sql, args...); err == nil {
			return rows, nil
		}
		s.Close()
	}
	if s.conn, err = dial(ctx, s.url); err == nil {
		rows, err = s.conn.Query(ctx, sql, args...)
	}
	if err != nil && ctx.Err() != nil {
		return nil, endpoint.Retryable(err)
	}
	return rows, err
}

// Close ends the connection, if there is one.
func (s *probeSession) Close() {
	if s.conn != nil {
		s.conn.Close()
		s.conn = nil
	}
}

// seesStatisticsSQL tells whether the role sees what other roles' sessions do.
const seesStatisticsSQL = "pg_has_role('pg_read_all_stats', 'USAGE')"

func errNoStatistics(role string) error {
	return fmt.Errorf("its role may not see other sessions; run there: GRANT pg_read_all_stats TO %s;", quote(role))
}

// loadProbe counts sessions, under the names that MySQL has for those counts.
type loadProbe struct{ probeSession }

func newLoadProbe(url endpoint.URL) endpoint.LoadProbe { return &loadProbe{probeSession{url: url}} }

func (p *loadProbe) Load(ctx context.Context, variables []string) ([]float64, error) {
	rows, err := p.query(ctx, "SELECT "+seesStatisticsSQL+", current_user, count(*), "+
		"count(*) FILTER (WHERE state = 'active' AND NOT (usename = current_user AND wait_event IS NOT DISTINCT FROM 'ClientWrite')) "+
		"FROM pg_stat_activity WHERE backend_type = 'client backend'")
	if err != nil {
		return nil, err
	} else if rows[0][0].Text != "t" {
		return nil, errNoStatistics(rows[0][1].Text)
	}
	values := make([]float64, len(variables))
	for i, name := range variables {
		text, known := map[string]string{"threads_connected": rows[0][2].Text, "threads_running": rows[0][3].Text}[strings.ToLower(name)]
		if !known {
			return nil, fmt.Errorf("PostgreSQL has no %s: name Threads_running for its active sessions, or Threads_connected for all", name)
		}
		values[i], _ = strconv.ParseFloat(text, 64)
	}
	return values, nil
}

// Contended looks at all tables, as a read keeps its locks to the end of its transaction.
func (p *loadProbe) Contended(ctx context.Context, _ model.Name) (bool, error) {
	rows, err := p.query(ctx, "SELECT FROM pg_locks waiter JOIN pg_locks holder USING (locktype, database, relation) JOIN pg_stat_activity a ON a.pid = holder.pid "+
		"WHERE NOT waiter.granted AND waiter.mode = 'AccessExclusiveLock' AND holder.granted AND a.application_name = 'binraft' LIMIT 1")
	return len(rows) > 0, err
}
