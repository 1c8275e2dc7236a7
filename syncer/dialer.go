package syncer

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/internal/clock"
	"binraft/internal/mysql/client"
)

// A closed connection keeps its slot on the source until its thread has ended.
const slotWait, slotPoll = 2 * time.Second, 20 * time.Millisecond

// dialer makes a series of connections to one running mysqld, of which at most one is open.
// Commits that wait for the cluster can take every slot but the one kept for CONNECTION_ADMIN.
type dialer struct {
	endpoint client.Endpoint
	conn     *client.Conn
	dumping  bool
	server   *process
}

// process tells one run of a server from another: a restart sets its uptime and thread ids back.
type process struct {
	uuid           string
	uptime, thread uint64
}

// connect replaces the open connection. What earlier ones have checked holds for the server that it reaches.
func (d *dialer) connect(ctx context.Context) (*client.Conn, error) {
	d.close()
	conn, err := d.awaitSlot(ctx)
	if err != nil {
		return nil, err
	}
	d.conn = conn
	now, err := identify(conn)
	if err != nil {
		return nil, err
	}
	if before := d.server; before != nil && (now.uuid != before.uuid || now.uptime < before.uptime || now.thread <= before.thread) {
		return nil, fmt.Errorf("the server at %s restarted or changed while it was being checked; try again, with the address of one server and not of a load balancer", conn.Addr())
	}
	d.server = &now
	return conn, nil
}

func (d *dialer) awaitSlot(ctx context.Context) (*client.Conn, error) {
	for deadline := time.Now().Add(slotWait); ; {
		conn, err := client.Connect(ctx, d.endpoint)
		if client.TooManyConnections(err) && time.Now().Before(deadline) && clock.Sleep(ctx, slotPoll) == nil {
			continue
		}
		if client.ErrorCode(err) == mysql.ER_CON_COUNT_ERROR {
			err = fmt.Errorf("%w. Commits that wait for the cluster keep their connections; "+
				"MySQL keeps one more for an account with CONNECTION_ADMIN (SUPER before 8.0), so grant that to %q", err, d.endpoint.User)
		}
		return conn, err
	}
}

// identify leaves empty what a server that is no MySQL source lacks, for Inspect to refuse it.
func identify(conn *client.Conn) (process, error) {
	variables, err := conn.Pairs("SHOW VARIABLES WHERE Variable_name IN ('server_uuid', 'pseudo_thread_id')")
	if err != nil {
		return process{}, err
	}
	status, err := conn.Pairs("SHOW GLOBAL STATUS LIKE 'Uptime'")
	server := process{uuid: variables["server_uuid"]}
	server.uptime, _ = strconv.ParseUint(status["uptime"], 10, 64)
	server.thread, _ = strconv.ParseUint(variables["pseudo_thread_id"], 10, 64)
	return server, err
}

// dump uses the open connection, or a new one if that has served a dump: MySQL ends it afterwards.
func (d *dialer) dump(ctx context.Context, request client.DumpRequest) (*client.Dump, error) {
	if d.conn == nil || d.dumping {
		if _, err := d.connect(ctx); err != nil {
			return nil, err
		}
	}
	d.dumping = true
	return d.conn.Dump(request)
}

func (d *dialer) close() {
	if d.dumping {
		d.conn.Close()
	} else if d.conn != nil {
		d.conn.Quit()
	}
	d.conn, d.dumping = nil, false
}
