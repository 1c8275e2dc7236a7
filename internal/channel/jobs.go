package channel

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"net"

	"binraft/applier/connector"
	"binraft/applier/endpoint"
	"binraft/binlogserver"
	"binraft/internal/channel/group"
	"binraft/internal/channel/history"
	"binraft/internal/channel/holds"
	"binraft/internal/jobs/child"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sslmode"
)

const privateUser, privateConnections = "binraft", 64

// jobServices is all that jobs and subscriptions ask of their channel, directly or through its MySQL port.
type jobServices struct {
	*group.Group
	*holds.Manager
	history.Exporter
	channel *Channel
}

func (s *jobServices) AwaitJobs(ctx context.Context) { s.channel.State.AwaitJobs(ctx) }

// OpenPrivatePort serves a channel's log on loopback to a child of this process, which alone has the login.
// So the child needs no account, and `server stop` and --max-connections do not concern it.
func (s *jobServices) OpenPrivatePort(wanted child.Port) (endpoint.URL, func(), error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return endpoint.URL{}, nil, err
	}
	login, cfg := connector.MemberURL(), s.channel.config
	login.Hosts, login.User, login.Password, login.TLS = []string{listener.Addr().String()}, privateUser, rand.Text(), client.TLS{Mode: sslmode.Disabled}
	port := binlogserver.NewPort(binlogserver.PortConfig{
		TLS: new(tls.Config), MaxConnections: privateConnections, Logger: cfg.Logger,
		Greeting: func() (string, string) {
			return binlogserver.Greeting([]*binlogserver.Server{s.channel.private}, wanted.Channel != "")
		},
		Serve: func(conn *binlogserver.Conn, arrival binlogserver.Arrival) {
			if arrival.Private = (&binlogserver.Private{Password: login.Password, Hold: wanted.Hold, Of: wanted.Of}); wanted.Channel == "" {
				s.channel.Serve(conn, arrival)
			} else {
				cfg.Fleet.ServeOn(wanted.Channel, conn, arrival)
			}
		},
	})
	port.Serve(listener)
	return login, port.Stop, nil
}
