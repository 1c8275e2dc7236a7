package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"sync"

	"github.com/sirupsen/logrus"

	"binraft/api/types"
	"binraft/binlogserver"
	"binraft/internal/address"
	"binraft/internal/channel"
	"binraft/internal/config"
	"binraft/storage"
	"binraft/syncer"
)

// portFile is a file of this member's own, beside the log.
const portFile = "mysql-port"

// portChoice is what an operator asked of the MySQL port over REST. It outlasts a restart, over --mysql-addr.
type portChoice struct {
	Addr    string `json:"addr,omitempty"`
	Stopped bool   `json:"stopped,omitempty"`
}

// mysqlPort opens and closes the member's MySQL listener.
type mysqlPort struct {
	config config.Config
	// home is the default channel, beside whose log the choice is kept.
	home   *channel.Channel
	port   *binlogserver.Port
	logger *logrus.Entry

	switching sync.Mutex // held across a start or stop
	listener  net.Listener

	mu     sync.Mutex
	choice portChoice
	open   bool
}

// addresses returns what clients dial and what the member binds.
func (p *mysqlPort) addresses(choice portChoice) (dialled, bound string) {
	if cfg := p.config; choice.Addr == "" || choice.Addr == cfg.MySQLAddr {
		return cfg.MySQLAddr, cfg.ListenMySQL
	}
	return choice.Addr, choice.Addr
}

func (p *mysqlPort) current() (portChoice, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.choice, p.open
}

func (p *mysqlPort) set(choice portChoice, open bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.choice, p.open = choice, open
}

// addr is what clients dial, or "" while the port is closed.
func (p *mysqlPort) addr() string {
	choice, open := p.current()
	if !open {
		return ""
	}
	dialled, _ := p.addresses(choice)
	return dialled
}

// resume opens the port as it was last asked to be.
func (p *mysqlPort) resume() error {
	var choice portChoice
	if err := storage.ReadJSON(p.home.Log, portFile, &choice); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if p.set(choice, false); choice.Stopped {
		return nil
	}
	// An address that --mysql-addr did not name can be changed only over REST, so the member must start without the port.
	err := p.listen(choice)
	if err != nil && (choice.Addr != "" || p.config.MySQLAddrDefaulted) {
		p.logger.WithError(err).Warn("the MySQL port is closed; open it with `binraft server start --addr`")
		return nil
	} else if err != nil {
		return fmt.Errorf("%w; free that address, or change --mysql-addr or --listen-mysql", err)
	}
	return nil
}

func (p *mysqlPort) listen(choice portChoice) error {
	_, bound := p.addresses(choice)
	if p.config.Token == "" && !address.IsLoopback(bound) {
		return fmt.Errorf("without --token a member listens on loopback only, and %s is not", bound)
	}
	previous, wasOpen := p.current()
	_, wasBound := p.addresses(previous)
	if !wasOpen || wasBound != bound {
		_, oldPort, _ := net.SplitHostPort(wasBound)
		if _, newPort, _ := net.SplitHostPort(bound); wasOpen && oldPort == newPort {
			// The two addresses may overlap.
			_ = p.listener.Close()
			p.set(previous, false)
		}
		listener, err := net.Listen("tcp", bound)
		if err != nil {
			return err
		}
		p.listener = listener
		p.port.Serve(listener)
	}
	p.set(choice, true)
	return nil
}

// channelPort is the MySQL port as the routes of one channel show it.
type channelPort struct {
	*mysqlPort
	channel *channel.Channel
}

// Ready tells whether clients should use this member.
func (p channelPort) Ready() error {
	err := p.channel.Health.Problem()
	if choice, _ := p.current(); err == nil && choice.Stopped {
		return errors.New("mysql: the port is stopped; open it with `binraft server start`")
	}
	return err
}

// StartServer opens the port, at another address if one is given.
func (p channelPort) StartServer(ctx context.Context, addr string) (types.ServerStatus, error) {
	p.switching.Lock()
	defer p.switching.Unlock()
	choice, _ := p.current()
	if choice.Stopped = false; addr != "" {
		choice.Addr = addr
	}
	if err := p.listen(choice); err != nil {
		return types.ServerStatus{}, types.Conflict("cannot open the MySQL port: %v", err)
	}
	if err := storage.WriteJSON(p.home.Log, portFile, choice); err != nil {
		return types.ServerStatus{}, err
	}
	return p.ServerStatus(ctx)
}

// StopServer closes the port and every connection to it.
func (p channelPort) StopServer(ctx context.Context) (types.ServerStatus, error) {
	p.switching.Lock()
	defer p.switching.Unlock()
	choice, _ := p.current()
	choice.Stopped = true
	if err := storage.WriteJSON(p.home.Log, portFile, choice); err != nil {
		return types.ServerStatus{}, err
	}
	p.set(choice, false)
	p.port.Stop()
	return p.ServerStatus(ctx)
}

// ServerStatus describes this member's history and its readers.
func (p channelPort) ServerStatus(context.Context) (types.ServerStatus, error) {
	choice, open := p.current()
	addr, _ := p.addresses(choice)
	return types.ServerStatus{Addr: addr, Progress: syncer.DescribeProgress(p.channel.State.Progress(), open), Slaves: p.channel.Readers()}, nil
}
