package channel

import (
	"context"
	"crypto/rand"
	"net"

	"binraft/api/types"
	"binraft/applier/connector"
	"binraft/applier/endpoint"
	"binraft/binlogserver"
	"binraft/internal/channel/group"
	"binraft/internal/channel/history"
	"binraft/internal/channel/holds"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sslmode"
)

const privateUser, privateConnections = "binraft", 64

// jobServices is all that jobs and subscriptions ask of their channel, directly or through its MySQL port.
type jobServices struct {
	*group.Group
	*holds.Manager
	history.Exporter
	// server is what the private ports have in common with the public one.
	server binlogserver.Config
}

// OpenPrivatePort serves the log on loopback to a child of this process, which alone has the login.
// So the child needs no account, and `server stop` and --max-connections do not concern it.
// job names the one hold that the child can change. With "" it changes none, as its hold is moved for it.
func (s *jobServices) OpenPrivatePort(job string) (endpoint.URL, func(), error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return endpoint.URL{}, nil, err
	}
	login := connector.MemberURL()
	login.Hosts, login.User, login.Password, login.TLS = []string{listener.Addr().String()}, privateUser, rand.Text(), client.TLS{Mode: sslmode.Disabled}
	config := s.server
	config.Jobs, config.Users, config.MaxConnections = privateJobs{s, job}, map[string]state.User{login.User: {Password: login.Password}}, privateConnections
	server := binlogserver.New(config)
	server.Serve(listener)
	return login, server.Stop, nil
}

// privateJobs directs every call on a hold to the one that is named after the job.
type privateJobs struct {
	*jobServices
	job string
}

func (p privateJobs) ChangeHold(ctx context.Context, change types.HoldChange) error {
	if p.job == "" {
		return nil
	}
	change.Name, change.Submitted = p.job, true
	return p.Manager.ChangeHold(ctx, change)
}

func (p privateJobs) FindHold(ctx context.Context, _ string) (types.Hold, error) {
	if p.job == "" {
		return types.Hold{}, nil
	}
	return p.Manager.FindHold(ctx, p.job)
}
