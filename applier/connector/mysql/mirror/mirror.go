// Package mirror reads the MySQL target of another job in place of that job's source.
// Its positions are the source's, as the other job has recorded them along with the rows.
package mirror

import (
	"context"
	"fmt"

	"github.com/sirupsen/logrus"

	"binraft/applier/connector/mysql/read"
	"binraft/applier/connector/mysql/write"
	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
)

// Mirror is a MySQL server that a `transaction` job keeps equal to a source.
type Mirror struct {
	reader *read.Reader
	url    endpoint.URL
	job    string
}

// New returns the mirror that a reader is open on, which the job of that name keeps.
func New(reader *read.Reader, url endpoint.URL, job string) *Mirror {
	return &Mirror{reader: reader, url: url, job: job}
}

// Checkpoint implements endpoint.Mirror.
func (m *Mirror) Checkpoint(ctx context.Context) (documents map[string][]byte, err error) {
	err = m.reader.Do(ctx, func(conn *client.Bulk) error {
		if documents, err = write.StoreOn(conn, m.job).Load(ctx); err != nil {
			return err
		}
		state, err := checkpoint.Parse(documents)
		if err != nil {
			return err
		}
		return m.check(state)
	})
	return documents, err
}

func (m *Mirror) check(state *checkpoint.State) error {
	var why string
	switch {
	case state == nil:
		why = "has no checkpoint there: name the job whose first target it is"
	case !state.Scope.Mirror:
		why = "does not keep a plain copy: it needs one source, consistency: transaction, no rules, and a target URL without a database"
	case state.Phase != checkpoint.Streaming:
		why = "is in phase " + state.Phase + ", and not streaming: wait for it"
	case len(state.Resyncs) > 0:
		// Those tables are older than the position that goes with the rows. A job that is copying waits by trying again.
		return endpoint.Retryable(fmt.Errorf("%s is no mirror for now, as job %s is resyncing %s: wait for it", m.url, m.job, state.Resyncs[0].Table))
	default:
		return nil
	}
	return fmt.Errorf("%s is no mirror, as job %s %s", m.url, m.job, why)
}

// position reads what the rows that a session sees are as of.
func (m *Mirror) position(ctx context.Context, conn *client.Bulk) (applied gtid.Set, announced gtid.GTID, err error) {
	state, err := checkpoint.LoadProgress(ctx, write.StoreOn(conn, m.job))
	if err == nil {
		err = m.check(state)
	}
	if err != nil {
		return applied, announced, err
	}
	applied, announced, err = write.Recorded(conn, m.job)
	return applied.Union(state.Sources[0].Position), announced, err
}

// Executed returns the source's transactions that the mirror has.
func (m *Mirror) Executed(ctx context.Context) (applied gtid.Set, err error) {
	err = m.reader.Do(ctx, func(conn *client.Bulk) error {
		applied, _, err = m.position(ctx, conn)
		return err
	})
	return applied, err
}

// Holdings adds the DDL that it may be applying.
func (m *Mirror) Holdings(ctx context.Context) (held gtid.Set, err error) {
	err = m.reader.Do(ctx, func(conn *client.Bulk) error {
		applied, announced, err := m.position(ctx, conn)
		held = applied.Union(gtid.Of(announced))
		return err
	})
	return held, err
}

// Pin returns a snapshot whose Position comes from the same consistent read as its rows.
func (m *Mirror) Pin(ctx context.Context, tables []model.Name, sessions int, log logrus.FieldLogger) (*endpoint.Snapshot, error) {
	// One session is consistent by itself. Several agree only if the table of applied transactions stands still too.
	snapshot, err := m.reader.Pin(ctx, append(tables[:len(tables):len(tables)], write.Traces()[0].Name), sessions, log)
	if err != nil {
		return nil, err
	}
	if err := snapshot.Do(ctx, func(conn *client.Bulk) (err error) {
		snapshot.Position, _, err = m.position(ctx, conn)
		return err
	}); err != nil {
		snapshot.Close()
		return nil, err
	}
	return snapshot, nil
}
