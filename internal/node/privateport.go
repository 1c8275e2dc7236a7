package node

import (
	"context"
	"crypto/rand"
	"net"

	"binraft/applier/jobfile"
	"binraft/binlogserver"
	"binraft/internal/admin"
	"binraft/internal/source"
	"binraft/internal/state"
)

const privateUser, privateConnections = "binraft", 64

// OpenPrivatePort serves the log on loopback to a pipeline in this process, which alone has the login.
// So the pipeline needs no account, and `server stop` and --max-connections do not concern it.
func (m *member) OpenPrivatePort(moveHold func(context.Context, *string) error) (jobfile.URL, func(), error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return jobfile.URL{}, nil, err
	}
	login := jobfile.URL{Scheme: "mysql", Hosts: []string{listener.Addr().String()}, User: privateUser, Password: rand.Text(), TLS: source.TLS{Mode: admin.TLSDisabled}}
	server := binlogserver.New(binlogserver.Config{
		History: m.history, Cluster: m, Jobs: privateJobs{m, moveHold}, TLS: m.portTLS, Users: map[string]state.User{login.User: {Password: login.Password}},
		Grace: m.config.ReaderGrace, MaxConnections: privateConnections, Logger: m.logger,
	})
	server.Serve(listener)
	return login, server.Stop, nil
}

// privateJobs gives a private port's one hold to its owner, under whatever name it comes.
type privateJobs struct {
	*member
	moveHold func(context.Context, *string) error
}

func (p privateJobs) Hold(ctx context.Context, _, gtidSet string) error {
	return p.moveHold(ctx, &gtidSet)
}

func (p privateJobs) Release(ctx context.Context, _ string) error { return p.moveHold(ctx, nil) }
