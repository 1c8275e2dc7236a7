package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"sync"
	"time"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/clock"
	"binraft/internal/config"
	"binraft/internal/trust"
	"binraft/raftnode"
)

const (
	discoveryTimeout = 2 * time.Second
	joinTimeout      = 30 * time.Second // for one attempt
	// joinWait is how long a new member waits for the cluster that it is to join.
	joinWait = time.Minute
)

// identify returns the data directory's identity. An empty directory gets one from the cluster, or founds it.
func (m *member) identify(ctx context.Context) (raftnode.Identity, error) {
	identity, err := raftnode.LoadIdentity(m.channel.Log)
	switch {
	case err == nil && identity.Name != m.config.Name:
		return identity, fmt.Errorf("%s belongs to the member %s, not %s; correct --name or --data-dir", m.config.DataDir, identity.Name, m.config.Name)
	case err == nil:
		if self, listed := identity.Membership.ByID(identity.ID); listed && self.PeerURL != m.config.PeerURL {
			m.logger.Warnf("the cluster knows this member at %s; record its new --peer-url with `binraft member update`", self.PeerURL)
		}
		return identity, nil
	case !errors.Is(err, fs.ErrNotExist):
		return identity, err
	case m.channel.Log.LastIndex() > 0:
		return identity, fmt.Errorf("%s holds a log but no identity; empty it, and run `binraft member replace %s`", m.config.DataDir, m.config.Name)
	}

	if err := m.config.CheckFirstStart(); err != nil {
		return identity, err
	}
	// The URLs are about to be recorded, so they must work. Left open, they would keep the other founders waiting.
	peers, rest, err := m.network.listenAtURLs()
	if err == nil {
		err = errors.Join(peers.Close(), rest.Close())
	}
	if err != nil {
		return identity, err
	}
	find := m.discover
	if m.config.Join != "" {
		find = m.join
	}
	deadline := time.Now().Add(joinWait)
	for {
		membership, err := find(ctx)
		if err == nil {
			return raftnode.Claim(m.channel.Log, membership, m.config.Name)
		}
		if status := types.StatusOf(err); status != 0 && status < http.StatusInternalServerError || time.Now().After(deadline) {
			return identity, fmt.Errorf("cannot join the cluster: %w", err)
		}
		m.logger.WithError(err).Warn("waiting for the cluster")
		if clock.Sleep(ctx, time.Second) != nil {
			return identity, ctx.Err()
		}
	}
}

func (m *member) join(ctx context.Context) (membership raftnode.Membership, err error) {
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	reply, err := apiclient.New(m.config.Join, m.config.Token, m.network.forFirstStart(m.network.secured.Load().adminDialer)).Join(ctx, types.JoinRequest{
		Name: m.config.Name, PeerURL: m.config.PeerURL, AdminURL: m.config.AdminURL, Learner: m.config.Learner,
	})
	if err != nil {
		return membership, err
	}
	err = json.Unmarshal(reply, &membership)
	return membership, err
}

// discover asks the listed peers first, so that a member that lost its disk never founds a cluster that exists.
func (m *member) discover(ctx context.Context) (raftnode.Membership, error) {
	client := raftnode.NewClient(m.network.root.Token, m.network.forFirstStart(m.network.secured.Load().peerDialer).Transport(peerDialTimeout))
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	var founders []raftnode.Member
	var asking sync.WaitGroup
	var mu sync.Mutex // guards newest and noTLS
	var newest raftnode.Membership
	var noTLS error
	for _, peer := range m.config.InitialCluster {
		founders = append(founders, raftnode.Member{Name: peer.Name, PeerURL: peer.URL})
		if peer.Name == m.config.Name {
			continue
		}
		asking.Go(func() {
			known, err := client.Membership(ctx, peer.URL)
			mu.Lock()
			defer mu.Unlock()
			if known.Version > newest.Version {
				newest = known
			}
			if noTLS == nil && errors.Is(err, trust.ErrNoTLS) {
				noTLS = apiclient.Unanswered(peer.URL, err)
			}
		})
	}
	asking.Wait()
	switch {
	case newest.Version > 0:
		return newest, nil
	case noTLS != nil: // it may hold the cluster
		return newest, noTLS
	case m.config.InitialClusterState == config.StateExisting:
		return newest, errors.New("initial-cluster-state is existing, but no peer in initial-cluster answers; check their URLs, the token and TLS")
	default:
		return raftnode.Founding(founders), nil
	}
}
