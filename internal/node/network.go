package node

import (
	"cmp"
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
	"binraft/internal/config"
	"binraft/internal/httpport"
	"binraft/internal/trust"
	"binraft/raftnode"
)

const (
	peerDialTimeout = 3 * time.Second
	// shortToken is the length under which a token can be guessed from a member's certificate.
	shortToken = 16
)

// network is how a member's ports are secured and limited, and how it dials the other members.
type network struct {
	config                  config.Config
	issuer                  trust.Issuer // its Authority is nil without a token
	limits                  connectionLimits
	peer, rest, metrics     httpport.Config
	peerDialer, adminDialer trust.Dialer
	// raft is nil until Raft has started, which needs the dialers.
	raft atomic.Pointer[raftnode.Node]
}

func newNetwork(cfg config.Config, logger *logrus.Entry) (*network, error) {
	n := &network{config: cfg, issuer: trust.Issuer{Authority: trust.NewAuthority(cfg.Token), Hosts: cfg.Hosts()}}
	if cfg.ReadToken != "" {
		n.issuer.Others = append(n.issuer.Others, trust.NewAuthority(cfg.ReadToken))
	}
	if cfg.Token != "" && len(cfg.Token) < shortToken {
		logger.Warnf("--token has under %d characters, so whoever reaches a port can guess it; make one with `openssl rand -hex 16`", shortToken)
	}
	var err error
	if n.limits, err = limitConnections(cfg.MaxConnections); err != nil {
		return nil, err
	}
	if n.limits.mysql < cfg.MaxConnections {
		logger.Warnf("the MySQL port takes %d clients, not the %d of --max-connections, for lack of file descriptors; %s", n.limits.mysql, cfg.MaxConnections, raiseLimit)
	}

	var derived *tls.Config
	if cfg.Token != "" {
		if derived, err = n.issuer.ServerTLS(); err != nil {
			return nil, err
		}
	}
	peerServer, err1 := cfg.PeerServerTLS()
	adminServer, err2 := cfg.AdminServerTLS()
	peerClient, err3 := cfg.PeerClientTLS()
	adminClient, err4 := cfg.AdminClientTLS()
	port := func(url string, configured *tls.Config, limit int) httpport.Config {
		return httpport.Config{
			TLS: cmp.Or(configured, derived), OnlyTLS: strings.HasPrefix(url, "https://"), MaxConnections: limit, Trusted: n.hasToken, Logger: logger,
		}
	}
	n.peer = port(cfg.PeerURL, peerServer, n.limits.peer)
	n.rest, n.metrics = port(cfg.AdminURL, adminServer, n.limits.rest), port(cfg.AdminURL, adminServer, n.limits.metrics)
	n.peerDialer = trust.Dialer{Authority: n.issuer.Authority, TLS: peerClient, MayFallBack: n.mayFallBack}
	n.adminDialer = trust.Dialer{Authority: n.issuer.Authority, TLS: adminClient, MayFallBack: n.mayFallBack}
	return n, cmp.Or(err1, err2, err3, err4)
}

func (n *network) hasToken(r *http.Request) bool {
	return n.config.Token == "" || api.Bears(r, n.config.Token)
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

// refusePlainPeers takes plain text on the peer port only during the upgrade, and closes what is still open at its end.
func (n *network) refusePlainPeers(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.TLS == nil && n.config.Token != "" && n.hasToken(r) {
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
