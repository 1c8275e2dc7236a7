package node

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"binraft/binlogserver"
	"binraft/internal/channel/router"
	"binraft/storage"
)

const (
	minDescriptors = 64
	// descriptorsEachChannel covers its lock, its open segment, its source and its bulk streams.
	descriptorsEachChannel = 10
	descriptorPoll         = 20 * time.Millisecond
	descriptorsWarning     = time.Minute
	raiseLimit             = "raise the limit with `ulimit -n`, or LimitNOFILE under systemd"
)

// connectionLimits is the most connections that each port takes.
type connectionLimits struct {
	peer, rest, metrics, mysql int
	// clients is for the MySQL port, the write port and the read port together. mysql <= clients.
	clients int
	// channels is how many the member has room for, beside the default one.
	channels int
	// canal is for the clients of the Canal port that have logged in, and again for those that have not.
	canal int
}

// withCanal gives the Canal port up to a quarter of the clients' descriptors. Each of its places counts for four: a client,
// its two calls to the leader, and one that has yet to log in.
func (l connectionLimits) withCanal() connectionLimits {
	l.canal = min(max(l.clients/8, 1), 1024)
	l.clients = max(l.clients-2*l.canal, 1)
	l.mysql = min(l.mysql, l.clients)
	return l
}

// mysqlBesideRouter is what the MySQL port takes while a write port or read port is open: no more than half.
func (l connectionLimits) mysqlBesideRouter() int { return min(l.mysql, (l.clients+1)/2) }

// relayed is what the write port and read port take together, while the MySQL port has that many connections.
// That may be more than its share, from before they opened.
func (l connectionLimits) relayed(mysqlConnections int) int {
	return max(l.clients-max(l.mysqlBesideRouter(), mysqlConnections), 0)
}

// limitConnections shares the process's descriptors among the ports.
func limitConnections(maxMySQL int) (connectionLimits, error) {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return connectionLimits{}, err
	}
	if limit.Cur < minDescriptors {
		return connectionLimits{}, fmt.Errorf("this process may open %d files, and a member needs at least %d: %s", limit.Cur, minDescriptors, raiseLimit)
	}
	return shareDescriptors(int(min(limit.Cur, 1<<30)), maxMySQL), nil
}

// shareDescriptors keeps some back for the log, jobs, the source and the streams to other members.
// A REST or MySQL client counts twice, as it may have the member open the leader, the source or an archived file.
// So does a relayed one.
func shareDescriptors(descriptors, maxMySQL int) connectionLimits {
	free := descriptors - descriptors/8 - 24
	l := connectionLimits{channels: descriptors / 8 / descriptorsEachChannel, peer: min(max(free/8, 12), 16384), rest: min(free/8, 4096), metrics: min(free/16, 64)}
	l.clients = (free - l.peer - 2*l.rest - l.metrics) / 2
	l.mysql = min(l.clients, maxMySQL)
	return l
}

// routerShare gives the write ports and read ports of all channels their descriptors, from the MySQL port's, while any is open.
type routerShare struct {
	limits connectionLimits
	mysql  *binlogserver.Port

	mu   sync.Mutex
	open map[*router.Router]bool
}

// join returns a channel's routerPorts.share and routerPorts.limit. The channels with an open port get equal parts.
func (s *routerShare) join(channel *router.Router) (share func(open bool), limit func() int) {
	share = func(open bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.open == nil {
			s.open = map[*router.Router]bool{}
		}
		if s.open[channel] = true; !open {
			delete(s.open, channel)
		}
		if len(s.open) > 0 {
			s.mysql.SetMaxConnections(s.limits.mysqlBesideRouter())
		} else {
			s.mysql.SetMaxConnections(s.limits.mysql)
		}
	}
	return share, func() int {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.limits.relayed(s.mysql.Connections()) / max(len(s.open), 1)
	}
}

// waitingFS waits for a free descriptor. The log takes any other error for a failed disk,
// and stops the member. This one is temporary, and the call that got it has changed nothing.
type waitingFS struct {
	storage.FS
	logger *logrus.Entry
	warned atomic.Int64 // in Unix seconds
}

func withDescriptor[T any](p *waitingFS, open func(string) (T, error), path string) (T, error) {
	for {
		opened, err := open(path)
		if !errors.Is(err, unix.EMFILE) && !errors.Is(err, unix.ENFILE) {
			return opened, err
		}
		if time.Since(time.Unix(p.warned.Load(), 0)) > descriptorsWarning {
			p.warned.Store(time.Now().Unix())
			p.logger.WithError(err).Error("the log waits for a free file descriptor; " + raiseLimit)
		}
		time.Sleep(descriptorPoll)
	}
}

func (p *waitingFS) Create(path string) (storage.File, error) {
	return withDescriptor(p, p.FS.Create, path)
}

func (p *waitingFS) Open(path string) (storage.File, error) {
	return withDescriptor(p, p.FS.Open, path)
}

func (p *waitingFS) ReadFile(path string) ([]byte, error) {
	return withDescriptor(p, p.FS.ReadFile, path)
}

func (p *waitingFS) Map(path string) ([]byte, error)   { return withDescriptor(p, p.FS.Map, path) }
func (p *waitingFS) List(dir string) ([]string, error) { return withDescriptor(p, p.FS.List, dir) }

func (p *waitingFS) SyncDir(dir string) error {
	_, err := withDescriptor(p, func(dir string) (struct{}, error) { return struct{}{}, p.FS.SyncDir(dir) }, dir)
	return err
}
