package binlogserver

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/binlogserver/query"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/client"
)

const (
	// maxPendingBytes bounds the SETs that wait for a source connection. More than that open it.
	maxPendingBytes = 64 << 10
	// mirroredStatus is what the member's own replies repeat of the source session's status.
	mirroredStatus = mysql.SERVER_STATUS_IN_TRANS | mysql.SERVER_STATUS_AUTOCOMMIT | mysql.SERVER_STATUS_NO_BACKSLASH_ESCAPED
)

// passthrough takes the commands of a user whose reads go to the source.
type passthrough struct {
	session *session
	// database and pending are what a new source connection must be told.
	database     string
	pending      []string
	pendingBytes int
	// link is nil until a statement needs the source. KILL QUERY reads it from other sessions.
	link atomic.Pointer[sourceLink]
	// relayed tells that the source answered the last statement.
	relayed bool
}

// sourceLink is a client's own connection to the source.
type sourceLink struct {
	*client.Relay
	endpoint client.Endpoint
	out      *bufio.Writer
	// stop ends the connection and the watch for a source switch.
	stop context.CancelFunc
}

// execute returns an error only to end the connection. What it does not handle is the member's.
func (p *passthrough) execute(command []byte) (handled bool, err error) {
	switch code, body := command[0], command[1:]; code {
	case mysql.COM_QUERY:
		return true, p.query(string(body))
	case mysql.COM_INIT_DB:
		return true, p.use(command, string(body))
	case mysql.COM_STMT_PREPARE:
		return true, p.prepare(string(body))
	case mysql.COM_FIELD_LIST:
		_, err = p.relay(command)
		return true, err
	case mysql.COM_STMT_EXECUTE, mysql.COM_STMT_FETCH, mysql.COM_STMT_RESET, mysql.COM_STMT_CLOSE, mysql.COM_STMT_SEND_LONG_DATA:
		if p.connected() {
			_, err = p.relay(command)
			return true, err
		}
	case mysql.COM_RESET_CONNECTION, mysql.COM_BINLOG_DUMP, mysql.COM_BINLOG_DUMP_GTID, mysql.COM_QUIT:
		// A reset on the source would make its session writable, and a dump must outlive a source switch.
		p.disconnect()
	}
	return false, nil
}

func (p *passthrough) query(sql string) error {
	s := p.session
	routes, err := p.routes(sql)
	if err == nil && slices.ContainsFunc(routes, func(r query.Route) bool { return r.BeginsSnapshot }) {
		// Under the lock, the source's writers would wait for this member too, at each of a tool's retries.
		_, err = passthroughBackend{backend{s}, p}.SnapshotPosition()
	}
	if err != nil {
		p.relayed = false
		return s.reply(nil, s.sql.Refuse(err))
	}
	commands := make([][]byte, len(routes))
	for i, route := range routes {
		commands[i] = append([]byte{mysql.COM_QUERY}, route.SQL...)
	}
	if len(commands) > 1 {
		_, err = p.relay(commands...)
		return err
	}
	route, command := routes[0], commands[0]
	if p.memberAnswersFirst(route) {
		p.relayed = false
		result, err := s.sql.Execute(sql)
		if route.Target == query.Member || !query.Unanswered(err) {
			if err == nil && route.Target == query.Both {
				p.remember(route.SQL)
			}
			return s.reply(result, err)
		}
	}
	if route.Target == query.Database {
		return p.use(command, route.Database)
	}
	accepted, err := p.relay(command)
	if accepted && route.Target == query.Both {
		_, _ = s.sql.Execute(sql) // the source has accepted it; the member records the variables that it knows
	}
	return err
}

func (p *passthrough) routes(sql string) ([]query.Route, error) {
	if p.session.conn.HasCapability(mysql.CLIENT_MULTI_STATEMENTS) {
		return p.session.sql.RouteSeveral(sql)
	}
	route, err := p.session.sql.Route(sql)
	return []query.Route{route}, err
}

func (p *passthrough) memberAnswersFirst(route query.Route) bool {
	switch route.Target {
	case query.Member, query.MemberFirst:
		return true
	case query.Either:
		return !p.connected()
	case query.Both:
		return !p.connected() && p.pendingBytes+len(route.SQL) <= maxPendingBytes
	case query.Previous:
		return !p.relayed
	}
	return false
}

// remember keeps a SET for the source, or runs it there if evaluating it has opened the connection, as reading gtid_executed does.
func (p *passthrough) remember(statement string) {
	if link := p.link.Load(); link != nil {
		if err := link.Exec(statement); err != nil && client.ErrorCode(err) == 0 {
			p.session.drop()
		}
		return
	}
	p.pending, p.pendingBytes = append(p.pending, statement), p.pendingBytes+len(statement)
}

func (p *passthrough) use(command []byte, database string) error {
	former := p.database
	p.database = "" // the login's may not exist
	accepted, err := p.relay(command)
	if p.database = former; accepted {
		p.database = database
		p.session.sql.Use(database)
	}
	return err
}

func (p *passthrough) prepare(sql string) error {
	route, err := p.session.sql.Route(sql)
	if err == nil && !route.SourceMayAnswer() {
		// Connectors answer this code by sending the statement as text.
		err = mysql.NewDefaultError(mysql.ER_UNSUPPORTED_PS)
	}
	if err != nil {
		return p.session.reply(nil, err)
	}
	_, err = p.relay(append([]byte{mysql.COM_STMT_PREPARE}, route.SQL...))
	return err
}

// relay lets the source answer. Its loss ends the client's connection, as
// a new one would silently lack the snapshot and the locks.
func (p *passthrough) relay(commands ...[]byte) (accepted bool, err error) {
	s := p.session
	link, err := p.connect()
	if p.relayed = err == nil; err != nil {
		return false, s.reply(nil, s.sql.Refuse(err))
	}
	link.out.Reset(timedWriter{s, p.writeTimeout()})
	outcome, err := link.Run(commands, link.out)
	if err = cmp.Or(err, link.out.Flush()); err != nil {
		s.logger.WithField("reason", err).Info("a pass-through connection ends")
		return false, err
	}
	if outcome.HasStatus {
		s.conn.UnsetStatus(mirroredStatus)
		s.conn.SetStatus(outcome.Status & mirroredStatus)
	}
	return !outcome.Refused, nil
}

// writeTimeout follows net_write_timeout, which tools raise while they take a snapshot slowly.
func (p *passthrough) writeTimeout() time.Duration {
	setting, _ := p.session.sql.SessionVariable("net_write_timeout")
	seconds, _ := strconv.ParseFloat(setting, 64)
	return max(transferTimeout, time.Duration(min(seconds, idleTimeout.Seconds()))*time.Second)
}

// timedWriter gives each write to the client its own deadline.
type timedWriter struct {
	session *session
	timeout time.Duration
}

func (w timedWriter) Write(p []byte) (int, error) {
	if err := w.session.socket.SetWriteDeadline(time.Now().Add(w.timeout)); err != nil {
		return 0, err
	}
	return w.session.stream().Write(p)
}

func (p *passthrough) connected() bool { return p.link.Load() != nil }

// connect returns the source connection, opening it if need be. Every error is a *mysql.MyError.
func (p *passthrough) connect() (*sourceLink, error) {
	if link := p.link.Load(); link != nil {
		return link, nil
	}
	s := p.session
	settings := s.server.config.History.State.Settings()
	endpoint := settings.Syncer.Source
	if endpoint.Addr == "" {
		return nil, sourceError(errors.New("the cluster has no source yet"))
	}
	if s.server.cutOff() {
		return nil, sourceError(errors.New("this member is cut off from the quorum, and cannot know the source; use another member"))
	}
	// With the syncer's certificate, the client would meet a REQUIRE X509 that it has not met itself.
	endpoint.User, endpoint.Password, endpoint.TLS.Cert, endpoint.TLS.Key = s.conn.GetUser(), s.account.Password, "", ""
	ctx, stop := context.WithCancel(s.ctx)
	relay, err := client.ConnectRelay(ctx, endpoint, s.conn.Charset())
	if err == nil {
		err = p.replay(relay)
	}
	if err != nil {
		stop()
		return nil, sourceError(err)
	}
	link := &sourceLink{Relay: relay, endpoint: endpoint, out: bufio.NewWriterSize(io.Discard, 32<<10), stop: stop}
	p.link.Store(link)
	go p.watch(ctx, settings)
	return link, nil
}

func (p *passthrough) replay(relay *client.Relay) error {
	if p.database != "" {
		if err := relay.Use(p.database); err != nil {
			return err
		}
	}
	for i, statement := range p.pending {
		if err := relay.Exec(statement); err != nil {
			if client.ErrorCode(err) != 0 {
				p.pending = slices.Delete(p.pending, i, i+1) // it fails once, as it would have on the source
			}
			return fmt.Errorf("an earlier SET failed: %w", err)
		}
	}
	p.pending, p.pendingBytes = nil, 0
	return nil
}

// watch closes the client's connection when the cluster has another source. It does so too when the
// member is cut off from the quorum, as it would then learn of no new source and no change to the account.
func (p *passthrough) watch(ctx context.Context, opened *state.Settings) {
	s := p.session
	for {
		now, changed := s.server.config.History.State.WatchSettings()
		if ctx.Err() != nil {
			return
		}
		if now.Syncer.Source.Addr != opened.Syncer.Source.Addr || now.Seen.UUID != opened.Seen.UUID || s.server.cutOff() {
			s.logger.Info("closed a pass-through connection, as the source has changed or this member is cut off")
			s.drop()
			return
		}
		select {
		case <-changed:
		case <-time.After(cutOffPoll):
		case <-ctx.Done():
		}
	}
}

func (p *passthrough) disconnect() {
	if link := p.link.Swap(nil); link != nil {
		link.Quit()
		link.stop()
	}
	p.pending, p.pendingBytes, p.relayed = nil, 0, false
	p.session.conn.UnsetStatus(mirroredStatus)
	p.session.conn.SetStatus(mysql.SERVER_STATUS_AUTOCOMMIT)
}

// sourceError keeps the source's own code, such as that of a refused login.
func sourceError(err error) error {
	return mysql.NewError(cmp.Or(client.ErrorCode(err), mysql.ER_CONNECT_TO_FOREIGN_DATA_SOURCE), "Cannot pass through to the source: "+err.Error())
}
