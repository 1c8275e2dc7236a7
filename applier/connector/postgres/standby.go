package postgres

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// Places in the WAL are read as numbers of bytes. A standby has the system identifier of its primary.
const (
	primarySQL = "SELECT " + seesStatisticsSQL + ", current_user, system_identifier, pg_current_wal_flush_lsn() - '0/0' FROM pg_control_system()"
	// sendersSQL leaves out logical subscribers, which have a database, and backups and archivers, which replay nothing.
	sendersSQL = `SELECT concat(r.application_name, ' at ', coalesce(host(r.client_addr), 'a local socket')), r.replay_lsn - '0/0', coalesce(extract(epoch FROM r.replay_lag), 0)
FROM pg_stat_replication r JOIN pg_stat_activity a USING (pid) WHERE a.datname IS NULL AND r.replay_lsn IS NOT NULL`
	idleSlotsSQL = "SELECT slot_name FROM pg_replication_slots WHERE slot_type = 'physical' AND NOT active AND restart_lsn IS NOT NULL ORDER BY 1"
	standbySQL   = `SELECT pg_is_in_recovery(), CASE WHEN pg_is_in_recovery() THEN pg_is_wal_replay_paused() END, EXISTS (SELECT FROM pg_stat_wal_receiver), system_identifier,
pg_last_wal_replay_lsn() - '0/0', (SELECT setting::float8 / 1000 FROM pg_settings WHERE name = 'recovery_min_apply_delay') FROM pg_control_system()`
)

// lagProbe watches the standbys that a job file names, or else those that the targets list.
type lagProbe struct {
	primaries []*primary
	standbys  []*probeSession
}

type primary struct {
	probeSession
	system string
	trail  endpoint.Trail[uint64]
	// listed counts the standbys that it has had at once under each name. One that stops is just no longer listed.
	listed map[string]int
}

func newLagProbe(targets, standbys []endpoint.URL) endpoint.LagProbe {
	p := &lagProbe{}
	for _, url := range targets {
		if !slices.ContainsFunc(p.primaries, func(other *primary) bool { return slices.Equal(other.url.Hosts, url.Hosts) }) {
			p.primaries = append(p.primaries, &primary{probeSession: probeSession{url: url}, listed: map[string]int{}})
		}
	}
	for _, url := range standbys {
		p.standbys = append(p.standbys, &probeSession{url: url})
	}
	return p
}

func (p *lagProbe) Close() {
	for _, server := range p.primaries {
		server.Close()
	}
	for _, server := range p.standbys {
		server.Close()
	}
}

func (p *lagProbe) Lags(ctx context.Context) []endpoint.ReplicaLag {
	var asking sync.WaitGroup
	lags := make([][]endpoint.ReplicaLag, len(p.primaries)+len(p.standbys))
	for i, server := range p.primaries {
		asking.Go(func() {
			var err error
			if lags[i], err = server.look(ctx, p.standbys == nil); err != nil {
				lags[i] = []endpoint.ReplicaLag{{Name: "a standby of " + server.url.String(), Err: err}}
			}
		})
	}
	asking.Wait()
	for i, server := range p.standbys {
		asking.Go(func() { lags[len(p.primaries)+i] = []endpoint.ReplicaLag{p.ask(ctx, server)} })
	}
	asking.Wait()
	return slices.Concat(lags...)
}

// look notes the primary's place in its WAL, and with lists returns the standbys that it knows of.
func (p *primary) look(ctx context.Context, lists bool) ([]endpoint.ReplicaLag, error) {
	rows, err := p.query(ctx, primarySQL)
	if err != nil {
		return nil, err
	}
	p.system = rows[0][2].Text
	if p.trail.Note(walPlace(rows[0][3]), time.Now()); !lists {
		return nil, nil
	} else if rows[0][0].Text != "t" {
		return nil, errNoStatistics(rows[0][1].Text)
	}
	senders, err := p.query(ctx, sendersSQL)
	if err != nil {
		return nil, err
	}
	slots, err := p.query(ctx, idleSlotsSQL)
	if err != nil {
		return nil, err
	}
	return p.judge(senders, slots, time.Now()), nil
}

func (p *primary) judge(senders, idleSlots []model.Row, now time.Time) (lags []endpoint.ReplicaLag) {
	gone := func(name, why string) {
		lags = append(lags, endpoint.ReplicaLag{Name: name + " of " + p.url.String(), Err: endpoint.Retryable(errors.New(why))})
	}
	present := map[string]int{}
	for _, row := range senders {
		name := row[0].Text
		present[name]++
		p.listed[name] = max(p.listed[name], present[name])
		// replay_lag stands for a while after a standby has caught up, and is renewed only when the standby reports.
		lag, behind := p.trail.Lag(func(place uint64) bool { return walPlace(row[1]) >= place }, now)
		if behind {
			lag = max(lag, seconds(row[2]))
		}
		lags = append(lags, endpoint.ReplicaLag{Name: "the standby " + name + " of " + p.url.String(), Lag: lag})
	}
	for _, row := range idleSlots {
		gone("the standby with the slot "+row[0].Text, "it is not connected; if it is gone for good, drop the slot, or name the others in limit.replicas")
	}
	for _, name := range slices.Sorted(maps.Keys(p.listed)) {
		if present[name] < p.listed[name] {
			gone("the standby "+name, "it is no longer connected; if it is gone for good, start the job anew")
		}
	}
	if lags == nil {
		gone("a standby", "none is connected; if the target has none, take limit.max_replica_lag out")
	}
	return lags
}

// ask judges a standby that the job file names.
func (p *lagProbe) ask(ctx context.Context, standby *probeSession) endpoint.ReplicaLag {
	lag := endpoint.ReplicaLag{Name: "the standby " + standby.url.Hosts[0]}
	rows, err := standby.query(ctx, standbySQL)
	if lag.Err = err; err != nil {
		return lag
	}
	row := rows[0]
	at := slices.IndexFunc(p.primaries, func(server *primary) bool { return server.system == row[3].Text })
	switch {
	case row[0].Text != "t":
		lag.Err = errors.New("it is no standby: take it out of limit.replicas")
	case row[1].Text == "t":
		lag.Err = endpoint.Retryable(errors.New("its replay is paused"))
	case row[2].Text != "t":
		lag.Err = endpoint.Retryable(errors.New("it receives no WAL"))
	case at < 0 && slices.ContainsFunc(p.primaries, func(server *primary) bool { return server.system == "" }):
		lag.Err = endpoint.Retryable(errors.New("its primary has not answered"))
	case at < 0:
		lag.Err = errors.New("it follows none of the job's targets: take it out of limit.replicas")
	default:
		lag.Lag, _ = p.primaries[at].trail.Lag(func(place uint64) bool { return walPlace(row[4]) >= place }, time.Now())
		lag.Delay = seconds(row[5])
	}
	return lag
}

func walPlace(value model.Value) uint64 {
	place, _ := strconv.ParseUint(value.Text, 10, 64)
	return place
}

func seconds(value model.Value) time.Duration {
	count, _ := strconv.ParseFloat(value.Text, 64)
	return time.Duration(count * float64(time.Second))
}
