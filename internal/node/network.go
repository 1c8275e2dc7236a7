package node

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"binraft/api"
	"binraft/api/types"
	"binraft/internal/access"
	"binraft/internal/address"
	"binraft/internal/audit"
	"binraft/internal/clock"
	"binraft/internal/config"
	"binraft/internal/httpport"
	"binraft/internal/trust"
	"binraft/raftnode"
)

const (
	peerDialTimeout = 3 * time.Second
	// peerIdleTimeout is less than the peer port's own, so that no call meets a connection that is being closed.
	peerIdleTimeout = 45 * time.Second
	// shortToken is the length under which a token can be guessed from a member's certificate.
	shortToken = 16
)

// network is how a member's ports are secured and limited, and how it dials the other members.
type network struct {
	config              config.Config
	logger              *logrus.Entry
	trail               *audit.Trail
	root                *access.Root
	readAuthority       *trust.Authority
	limits              connectionLimits
	peer, rest, metrics httpport.Config
	// secured is replaced when a token or a certificate changes.
	secured atomic.Pointer[secured]
	// selfSigned is the MySQL port's key, once secureMySQL has read it.
	selfSigned *tls.Config
	// These are nil until Raft has started, which needs the dialers.
	raft   atomic.Pointer[raftnode.Node]
	tokens atomic.Pointer[access.Tokens]
}

func newNetwork(cfg config.Config, trail *audit.Trail, logger *logrus.Entry) (*network, error) {
	n := &network{config: cfg, logger: logger, trail: trail, root: access.NewRoot(cfg.Tokens, logger), readAuthority: trust.NewAuthority(cfg.ReadToken)}
	if cfg.Token != "" && len(cfg.Token) < shortToken {
		logger.Warnf("--token has under %d characters, so whoever reaches a port can guess it; make one with `openssl rand -hex 16`", shortToken)
	}
	var err error
	if n.limits, err = limitConnections(cfg.MaxConnections); err != nil {
		return nil, err
	}
	if cfg.CanalAddr != "" {
		n.limits = n.limits.withCanal()
	}
	if n.limits.mysql < cfg.MaxConnections {
		logger.Warnf("the MySQL port takes %d clients, not the %d of --max-connections, for lack of file descriptors; %s", n.limits.mysql, cfg.MaxConnections, raiseLimit)
	}

	if err := n.secure(); err != nil {
		return nil, err
	}
	port := func(url string, of func(*secured) *tls.Config, limit int) httpport.Config {
		return httpport.Config{TLS: n.serverTLS(of), OnlyTLS: strings.HasPrefix(url, "https://"), MaxConnections: limit, Trusted: n.hasToken, Logger: logger}
	}
	n.peer = port(cfg.PeerURL, func(s *secured) *tls.Config { return s.peer }, n.limits.peer)
	n.rest = port(cfg.AdminURL, func(s *secured) *tls.Config { return s.admin }, n.limits.rest)
	n.metrics = n.rest
	n.metrics.MaxConnections = n.limits.metrics
	return n, nil
}

func (n *network) peerDialer() trust.Dialer {
	return trust.Dialer{Latest: func() trust.Dialer { return n.secured.Load().peerDialer }}
}

func (n *network) adminDialer() trust.Dialer {
	return trust.Dialer{Latest: func() trust.Dialer { return n.secured.Load().adminDialer }}
}

// hasToken tells a caller whose connection is never closed to make room: one that may do more than read.
func (n *network) hasToken(r *http.Request) bool {
	if tokens := n.tokens.Load(); tokens != nil {
		caller, _ := tokens.Identify(api.Bearer(r))
		return caller.Has(types.RoleConsumer)
	}
	return n.root.Accepts(api.Bearer(r))
}

func (n *network) mayFallBack(url string) bool {
	raft := n.raft.Load()
	return raft != nil && raft.MayLackTLS(url)
}

// forFirstStart returns the dialer of a member that has yet to learn the cluster's version,
// and so talks to a server without TLS only if the operator has allowed that.
func (n *network) forFirstStart(dialer trust.Dialer) *trust.Dialer {
	dialer.MayFallBack = func(string) bool { return n.config.PlainHTTPFallback }
	return &dialer
}

// upgrading tells whether the cluster may still have members without TLS.
func (n *network) upgrading() bool {
	return n.raft.Load().Status().Membership.InUse() < raftnode.Version2
}

// guardPeers lets only the root token in. It takes plain text only during the upgrade, and closes what is still open at its end.
func (n *network) guardPeers(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch secret := api.Bearer(r); {
		case n.config.Token == "" && (r.Header.Get("Origin") != "" || !address.IsLoopback(r.Host)): // as a web page can make a local browser send
			http.Error(w, "without --token a member answers only requests made to loopback", http.StatusForbidden)
			return
		case !n.root.Accepts(secret):
			if secret != "" {
				delay, _ := n.trail.Refuse(types.AuditRecord{From: r.RemoteAddr, What: "a wrong token on the peer port", Status: http.StatusUnauthorized})
				_ = clock.Sleep(r.Context(), delay)
			}
			http.Error(w, "wrong or missing token; give every member the same --token", http.StatusUnauthorized)
			return
		case r.TLS == nil && n.config.Token != "":
			if !n.upgrading() {
				http.Error(w, "the members of this cluster speak only TLS; upgrade this binraft", http.StatusUpgradeRequired)
				return
			}
			go func() {
				if n.raft.Load().AwaitVersion(r.Context(), raftnode.Version2) == nil {
					httpport.Drop(r)
				}
			}()
		}
		next.ServeHTTP(w, r)
	})
}

func (n *network) listenAtURLs() (peers, rest net.Listener, err error) {
	if peers, err = listen(n.config.ListenPeer, "--peer-url or --listen-peer"); err != nil {
		return nil, nil, err
	}
	// The variable may have been exported for the other commands, to name another member.
	if rest, err = listen(n.config.ListenAdmin, "--admin-url or --listen-admin, or unset BINRAFT_ADMIN_URL"); err != nil {
		return nil, nil, errors.Join(err, peers.Close())
	}
	return peers, rest, nil
}

func listen(addr, flags string) (net.Listener, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("%w; free that address, or change %s", err, flags)
	}
	return listener, nil
}
