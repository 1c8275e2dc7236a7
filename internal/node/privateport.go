package node

import (
	"context"
	"crypto/rand"
	"net"

	"binraft/api/types"
	"binraft/applier/jobfile"
	"binraft/binlogserver"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sslmode"
)

const privateUser, privateConnections = "binraft", 64

// OpenPrivatePort serves the log on loopback to a child of this process, which alone has the login.
// So the child needs no account, and `server stop` and --max-connections do not concern it.
// job names the one hold that the child can change. With "" it changes none, as its hold is moved for it.
func (m *member) OpenPrivatePort(job string) (jobfile.URL, func(), error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return jobfile.URL{}, nil, err
	}
	login := jobfile.URL{Scheme: "mysql", Hosts: []string{listener.Addr().String()}, User: privateUser, Password: rand.Text(), TLS: client.TLS{Mode: sslmode.Disabled}}
	server := binlogserver.New(binlogserver.Config{
		History: m.history, Cluster: m, Jobs: privateJobs{m, job}, TLS: m.portTLS, Users: map[string]state.User{login.User: {Password: login.Password}},
		Grace: m.config.ReaderGrace, MaxConnections: privateConnections, Logger: m.logger,
	})
	server.Serve(listener)
	return login, server.Stop, nil
}

// privateJobs gives a private port's one hold to its job, under whatever name it comes.
type privateJobs struct {
	*member
	job string
}

func (p privateJobs) ChangeHold(ctx context.Context, change types.HoldChange) error {
	if p.job == "" {
		return nil
	}
	change.Name, change.Submitted = p.job, true
	return p.member.ChangeHold(ctx, change)
}

func (p privateJobs) FindHold(ctx context.Context, _ string) (types.Hold, error) {
	if p.job == "" {
		return types.Hold{}, nil
	}
	return p.member.FindHold(ctx, p.job)
}
