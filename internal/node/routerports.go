package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"strings"
	"sync"

	"github.com/sirupsen/logrus"

	"binraft/api/types"
	"binraft/internal/address"
	"binraft/internal/channel/router"
	"binraft/internal/config"
	"binraft/storage"
)

// routerFile is a file of this member's own, beside the log. It holds a types.RouterRequest:
// what an operator asked of each port over REST, which outlasts a restart, over the flags.
const routerFile = "router-ports"

// relays is what routerPorts needs of a router.Router.
type relays interface {
	Serve(kind router.Kind, listener *net.TCPListener, limit func() int)
	Close(kind router.Kind)
	Status() types.Router
	Writable(instance string) error
	Readable(instance string, preferReplicas bool) error
}

// routerPorts opens and closes the listeners of the member's write port and read port.
type routerPorts struct {
	relays
	config config.Config
	log    *storage.Log
	// share gives the ports their descriptors while one is open, and limit says for how many connections those are.
	share  func(open bool)
	limit  func() int
	logger *logrus.Entry

	mu     sync.Mutex
	choice types.RouterRequest
	ports  [2]routerPort // by router.Kind
}

type routerPort struct {
	addr     string           // what it should bind, or ""
	listener *net.TCPListener // nil while it is closed
	err      error            // why it is closed although it has an address
}

func (p *routerPort) stopListening() {
	if p.listener != nil {
		_ = p.listener.Close()
		p.listener = nil
	}
}

// dialled is the address to show, with the port that the system chose if it was left to.
func (p *routerPort) dialled() string {
	if p.listener == nil {
		return ""
	}
	host, _, _ := net.SplitHostPort(p.addr)
	return net.JoinHostPort(host, portOf(p.listener.Addr().String()))
}

func portOf(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}

func (p *routerPorts) addresses(choice types.RouterRequest) [2]string {
	return [2]string{router.Write: *cmp.Or(choice.WriteAddr, &p.config.WriteAddr), router.Read: *cmp.Or(choice.ReadAddr, &p.config.ReadAddr)}
}

func (p *routerPorts) listen(addr string) (*net.TCPListener, error) {
	if p.config.Token == "" && !address.IsLoopback(addr) {
		return nil, fmt.Errorf("without --token a member listens on loopback only, and %s is not", addr)
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	return listener.(*net.TCPListener), nil
}

func (p *routerPorts) open(kind router.Kind, addr string) {
	port := &p.ports[kind]
	if port.listener, port.err = p.listen(addr); port.err == nil {
		p.share(true)
		p.Serve(kind, port.listener, p.limit)
	}
}

// resume opens the ports as they were last asked to be.
func (p *routerPorts) resume() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := storage.ReadJSON(p.log, routerFile, &p.choice); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	flags, chosen := p.addresses(types.RouterRequest{}), [2]bool{router.Write: p.choice.WriteAddr != nil, router.Read: p.choice.ReadAddr != nil}
	for i, addr := range p.addresses(p.choice) {
		kind := router.Kind(i)
		if flags[kind] != "" && flags[kind] != addr {
			p.logger.Warnf("--%s-addr is not used, as PUT /router has set the %s port to %q", kind, kind, addr)
		}
		if p.ports[kind].addr = addr; addr != "" {
			p.open(kind, addr)
		}
		// An address that came over REST can be changed only over REST, so the member must start without that port.
		if err := p.ports[kind].err; err != nil && chosen[kind] {
			p.logger.WithError(err).Warnf("the %s port is closed; open it with PUT /router", kind)
		} else if err != nil {
			return fmt.Errorf("%w; free that address, or change --%s-addr", err, kind)
		}
	}
	return nil
}

func (p *routerPorts) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for kind := range p.ports {
		p.ports[kind].stopListening()
		p.Close(router.Kind(kind))
	}
	p.share(false)
}

func (p *routerPorts) isOpen() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.ports[router.Write].listener != nil || p.ports[router.Read].listener != nil
}

// Router describes the ports.
func (p *routerPorts) Router(context.Context) (types.Router, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	status := p.Status()
	status.WriteAddr, status.ReadAddr = p.ports[router.Write].dialled(), p.ports[router.Read].dialled()
	var problems []string
	for kind, port := range p.ports {
		if port.err != nil {
			problems = append(problems, fmt.Sprintf("cannot open the %s port: %v", router.Kind(kind), port.err))
		}
	}
	status.LastError = strings.Join(problems, "; ")
	return status, nil
}

// SetRouter opens, moves or closes the ports: all that the request names, or none. A port that moves keeps its connections.
func (p *routerPorts) SetRouter(ctx context.Context, request types.RouterRequest) (types.Router, error) {
	if err := p.change(request); err != nil {
		return types.Router{}, err
	}
	return p.Router(ctx)
}

func (p *routerPorts) change(request types.RouterRequest) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	choice := types.RouterRequest{WriteAddr: cmp.Or(request.WriteAddr, p.choice.WriteAddr), ReadAddr: cmp.Or(request.ReadAddr, p.choice.ReadAddr)}
	addrs := p.addresses(choice)
	if addr := addrs[router.Write]; addr != "" && addr == addrs[router.Read] && portOf(addr) != "0" {
		return types.Invalid("write_addr and read_addr would both be %s: give each port its own", addr)
	}
	next := map[router.Kind]*routerPort{}
	for kind, named := range [2]bool{router.Write: request.WriteAddr != nil, router.Read: request.ReadAddr != nil} {
		if port := p.ports[kind]; named && (addrs[kind] != port.addr && addrs[kind] != port.dialled() || port.listener == nil) {
			next[router.Kind(kind)] = &routerPort{addr: addrs[kind]}
		}
	}

	// An old address may overlap a new one, which can then be bound only in its place.
	yielded := map[router.Kind]string{}
	for kind := range next {
		old := &p.ports[kind]
		if number := portOf(old.dialled()); old.listener != nil && (number == portOf(addrs[router.Write]) || number == portOf(addrs[router.Read])) {
			yielded[kind] = old.dialled()
			old.stopListening()
		}
	}
	defer func() {
		if err != nil {
			for _, port := range next {
				port.stopListening()
			}
			for kind, addr := range yielded {
				p.open(kind, addr)
			}
		}
	}()
	for kind, port := range next {
		if port.addr == "" {
			continue
		}
		if port.listener, err = p.listen(port.addr); err != nil {
			return types.Conflict("cannot open the %s port: %v", kind, err)
		}
	}
	if err := storage.WriteJSON(p.log, routerFile, choice); err != nil {
		return err
	}

	p.choice = choice
	for kind, port := range next {
		p.ports[kind].stopListening()
		if p.ports[kind] = *port; port.listener == nil {
			p.Close(kind)
		} else {
			p.share(true)
			p.Serve(kind, port.listener, p.limit)
		}
	}
	p.share(p.ports[router.Write].listener != nil || p.ports[router.Read].listener != nil)
	return nil
}
