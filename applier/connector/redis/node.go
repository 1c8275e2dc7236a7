package redis

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

const (
	dialTimeout  = 5 * time.Second
	replyTimeout = 30 * time.Second
)

// The kinds of server, as HELLO names them.
const (
	standaloneMode = "standalone"
	clusterMode    = "cluster"
	sentinelMode   = "sentinel"
)

// node is one connection to one server, which is never replaced. A Redis that restarts or
// fails over may have lost its last writes, so the job has to notice, and find out what has survived.
type node struct {
	*goredis.Conn
	addr, mode string
	isReplica  bool
	// close may be called during a command, and ends it.
	close func()

	replicas replicas
	// mark is the key of a writer's mark on this master.
	mark string
}

// dial connects and logs in. The server's certificate must be for addr, or for one of the URL's hosts.
func dial(ctx context.Context, addr string, options goredis.Options, hosts []string) (*node, error) {
	socket, err := dialSocket(ctx, addr, addr, options)
	if mismatch, is := errors.AsType[x509.HostnameError](err); is {
		// Sentinels and cluster nodes mostly name their peers by IP address, which few certificates have.
		for _, host := range hosts {
			if mismatch.Certificate.VerifyHostname(hostOf(host)) == nil {
				socket, err = dialSocket(ctx, addr, host, options)
				break
			}
		}
	}
	if err != nil {
		return nil, err
	}
	unused := make(chan net.Conn, 1)
	unused <- socket
	options.Dialer = func(context.Context, string, string) (net.Conn, error) {
		select {
		case socket := <-unused:
			return socket, nil
		default:
			return nil, net.ErrClosed
		}
	}
	// The database is selected once the server is known to have databases.
	options.Addr, options.DB = addr, 0
	options.MaxRetries, options.DialerRetries, options.MinIdleConns, options.PipelinePoolSize = -1, 1, 0, -1
	options.ReadTimeout, options.WriteTimeout = replyTimeout, replyTimeout
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	client := goredis.NewClient(&options)
	n := &node{Conn: client.Conn(), addr: addr, close: func() { _, _ = client.Close(), socket.Close() }}
	greeting, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	stop := context.AfterFunc(greeting, n.close)
	if err = n.greet(ctx); !stop() {
		err = fmt.Errorf("%s does not answer: %w", addr, greeting.Err())
	}
	if err != nil {
		n.close()
		return nil, err
	}
	return n, nil
}

func dialSocket(ctx context.Context, addr, certified string, options goredis.Options) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: cmp.Or(max(options.DialTimeout, 0), dialTimeout)}
	if options.TLSConfig == nil {
		return dialer.DialContext(ctx, "tcp", addr)
	}
	config := options.TLSConfig.Clone()
	config.ServerName = hostOf(certified)
	return (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext(ctx, "tcp", addr)
}

// greet learns what kind of server this is. HELLO needs no permission, unlike INFO and ROLE.
func (n *node) greet(ctx context.Context) error {
	if err := n.Ping(ctx).Err(); err != nil {
		return err
	}
	hello := goredis.NewMapStringInterfaceCmd(ctx, "HELLO")
	err := n.Process(ctx, hello)
	if _, refused := errors.AsType[goredis.Error](err); refused {
		n.mode = standaloneMode // a proxy may lack the command
		return nil
	}
	n.mode, _ = hello.Val()["mode"].(string)
	n.isReplica = hello.Val()["role"] == "replica"
	return err
}

func hostOf(addr string) string {
	host, _, _ := net.SplitHostPort(addr)
	return host
}
