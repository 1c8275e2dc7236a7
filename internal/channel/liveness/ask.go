package liveness

import (
	"context"
	"errors"
	"sync"
	"syscall"
	"time"

	"binraft/internal/mysql/client"
)

const (
	// Patience is how long a login waits for the greeting of a server that is frozen. It is greeted the moment that the server thaws.
	Patience = 30 * time.Second
	// dropTime is the time within which a failed login counts as dropped, and not as unanswered.
	dropTime = time.Second
)

// keepAsking asks the source for its semi-sync status on one connection, which it makes again as needed.
func (m *Monitor) keepAsking(ctx context.Context, source client.Endpoint) {
	source.LoginTimeout = Patience
	hear := func(answer Answer) { m.note(source.Addr, func(w *Watch) { w.Hear(time.Now(), answer) }) }
	overhear := func(answer Answer) { m.note(source.Addr, func(w *Watch) { w.Overhear(time.Now(), answer) }) }
	var conn *client.Conn
	var secondOpinions sync.WaitGroup
	defer secondOpinions.Wait()
	for ctx.Err() == nil {
		m.note(source.Addr, func(w *Watch) { w.Ask(time.Now()) })
		reused := conn != nil
		if conn == nil {
			if conn = login(ctx, source, hear); conn != nil {
				m.note(source.Addr, func(w *Watch) { w.Ask(time.Now()) })
			}
		}
		if conn != nil {
			answered := make(chan struct{})
			secondOpinions.Go(func() { m.askBeside(ctx, source, answered, overhear) })
			reserved := !reused && conn.HasReservedSlot()
			answer, err := readStatus(conn)
			close(answered)
			if err == nil || client.ErrorCode(err) != 0 {
				hear(answer)
			}
			if err != nil {
				conn.Close()
				// The end of one session says nothing of the server. A new login does.
				if conn = nil; reused {
					continue
				}
			} else if reserved {
				conn.Quit()
				conn = nil
			}
		}
		select {
		case <-time.After(Interval):
		case <-m.hurry:
		case <-ctx.Done():
		}
	}
}

// askBeside keeps logging in while a question is slow to be answered. A statement may hang on a server that still lets clients in, and that server lives.
func (m *Monitor) askBeside(ctx context.Context, source client.Endpoint, answered <-chan struct{}, hear func(Answer)) {
	for {
		select {
		case <-time.After(m.group.State.Settings().Policy().DetectAfter / 3):
			if other := login(ctx, source, hear); other != nil {
				other.Quit()
			}
		case <-answered:
			return
		}
	}
}

// login returns nil if it fails, and tells hear of all but silence.
func login(ctx context.Context, source client.Endpoint, hear func(Answer)) *client.Conn {
	began := time.Now()
	conn, err := client.Connect(ctx, source)
	if answer, heard := OfLogin(err, time.Since(began)); heard && ctx.Err() == nil {
		hear(answer)
	}
	return conn
}

// OfLogin returns what a login that has ended with err, after the given time, tells of its server. heard is false for silence,
// and for a failure on this side, such as a name that does not resolve.
func OfLogin(err error, took time.Duration) (answer Answer, heard bool) {
	switch {
	case err == nil || client.Answered(err):
		return Unread, true
	case errors.Is(err, syscall.ECONNREFUSED):
		return Refused, true
	default:
		return Dropped, client.Disconnected(err) && took < dropTime
	}
}

func readStatus(conn *client.Conn) (Answer, error) {
	status, err := conn.Pairs("SHOW GLOBAL STATUS LIKE 'Rpl_semi_sync_%'")
	switch {
	case err != nil:
		return Unread, err
	case status.Any("rpl_semi_sync_source_status", "rpl_semi_sync_master_status") != "ON":
		return Async, nil
	case status.Any("rpl_semi_sync_source_clients", "rpl_semi_sync_master_clients") == "0":
		return Detached, nil
	}
	return Waiting, nil
}
