package fleet

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"golang.org/x/sync/semaphore"

	"binraft/api/types"
	"binraft/binlogserver"
	"binraft/internal/channel"
	"binraft/internal/channel/group"
	"binraft/internal/channel/state"
	"binraft/internal/clock"
	"binraft/raftnode"
)

const (
	// relayPath is where a member serves a MySQL client whose bytes another passes on. The first line is its Arrival, as JSON.
	relayPath, relayProtocol = "/member/mysql", "binraft-mysql/1"
	accountPath              = "/member/account"
	// relayTimeout bounds a relayed login, and each write to a client.
	relayTimeout    = time.Minute
	maxArrivalBytes = 1 << 20
)

// Logins knows whose each MySQL account is, and leads a client to its channel.
type Logins struct {
	fleet   *Fleet
	relayed *semaphore.Weighted
}

// Greeting is what the MySQL port tells a client whose channel it does not know yet.
func (l *Logins) Greeting() (version, plugin string) {
	running := l.fleet.running()
	var servers []*binlogserver.Server
	for _, h := range running {
		// A default channel that has never had a source has no clients to suit.
		if h.State.Settings().Seen.Version != "" {
			servers = append(servers, h.Server)
		}
	}
	return binlogserver.Greeting(servers, len(running) <= len(l.fleet.catalog().Channels))
}

// ChannelOf returns the channel of an account. One that nobody has counts as the default channel's.
func (l *Logins) ChannelOf(account string) string {
	return cmp.Or(l.fleet.catalog().Accounts[account], types.DefaultChannel)
}

// Serve serves a client of the member's MySQL port.
func (l *Logins) Serve(conn *binlogserver.Conn, arrival binlogserver.Arrival) {
	name := l.ChannelOf(arrival.User)
	if account, id, _ := strings.Cut(arrival.User, "."); channel.IsOwnAccount(account) {
		for other, spec := range l.fleet.catalog().Channels {
			if spec.ID == id {
				name, arrival.Account = other, account
			}
		}
	}
	l.ServeOn(name, conn, arrival)
}

// ServeOn implements channel.Fleet.
func (l *Logins) ServeOn(name string, conn *binlogserver.Conn, arrival binlogserver.Arrival) {
	f := l.fleet
	if h := f.serving(name); h != nil {
		h.Serve(conn, arrival)
		return
	}
	arrival.Via = f.self()
	if id, exists := f.idOf(name); exists {
		for _, holder := range f.holders(name) {
			upstream, _, err := f.config.Shared.Client.For(id).Upgrade(conn.Closed(), f.self(), holder.PeerURL+relayPath, relayProtocol, http.Header{})
			if err == nil {
				relay(conn, upstream, arrival)
				return
			}
		}
	}
	// Replicas and connectors know this code as one to try again after.
	arrival.Refuse(conn, mysql.ER_CON_COUNT_ERROR, "no member that has this account's channel takes the connection; see `binraft channel list`, and try again")
}

// relay passes bytes both ways until either side closes. The member at the other end does the rest of the login.
func relay(conn *binlogserver.Conn, upstream io.ReadWriteCloser, arrival binlogserver.Arrival) {
	defer upstream.Close()
	defer context.AfterFunc(conn.Closed(), func() { _ = upstream.Close() })()
	if conn.SetDeadline(time.Now().Add(relayTimeout)) != nil || json.NewEncoder(upstream).Encode(arrival) != nil {
		return
	}
	go func() {
		_, _ = io.Copy(upstream, conn)
		_ = upstream.Close()
	}()
	client := impatientWriter{conn}
	if binlogserver.PassLogin(client, upstream) != nil || conn.SetReadDeadline(time.Time{}) != nil {
		return
	}
	conn.LoggedIn()
	_, _ = io.Copy(client, upstream)
}

// impatientWriter gives up on a client that stops reading.
type impatientWriter struct{ conn net.Conn }

func (w impatientWriter) Write(p []byte) (int, error) {
	if err := w.conn.SetWriteDeadline(time.Now().Add(relayTimeout)); err != nil {
		return 0, err
	}
	return w.conn.Write(p)
}

func (l *Logins) serveRelay(h *Hosted, w http.ResponseWriter, _ *http.Request) {
	// Relayed clients must leave the peer port room for Raft.
	if !h.serves() || !l.relayed.TryAcquire(1) {
		http.Error(w, "this member takes no client of that channel now", http.StatusServiceUnavailable)
		return
	}
	defer l.relayed.Release(1)
	conn, err := raftnode.AcceptUpgrade(w, relayProtocol)
	if err != nil {
		return
	}
	defer conn.Close()
	// The client sends nothing more before it has an answer, so nothing is read past the line.
	var arrival binlogserver.Arrival
	_ = conn.SetReadDeadline(time.Now().Add(relayTimeout))
	if line, err := bufio.NewReader(io.LimitReader(conn, maxArrivalBytes)).ReadBytes('\n'); err == nil && json.Unmarshal(line, &arrival) == nil {
		h.Serve(binlogserver.Relayed(conn), arrival)
	}
}

type accountChange struct {
	Channel, Account string
	Release          bool
}

// Claim implements channel.Accounts.
func (l *Logins) Claim(ctx context.Context, channel, account string) error {
	return l.change(ctx, accountChange{Channel: channel, Account: account})
}

// Release implements channel.Accounts.
func (l *Logins) Release(ctx context.Context, channel, account string) error {
	return l.change(ctx, accountChange{Channel: channel, Account: account, Release: true})
}

// change has the default channel's leader make a change, and waits until this member has it.
func (l *Logins) change(ctx context.Context, change accountChange) error {
	home := l.fleet.home.Group
	if !home.Reached(raftnode.Version4) {
		return nil // there is one channel
	}
	ctx, cancel := context.WithTimeout(ctx, group.CommandTimeout/2)
	defer cancel()
	for {
		status := home.Status()
		leader, known := status.Membership.ByID(status.Leader)
		refusal := group.Refusal(group.ErrNoLeader)
		if leader.ID == status.ID {
			refusal = l.serveAccount(ctx, change)
		} else if known {
			if err := home.Post(ctx, leader.PeerURL, accountPath, change, &refusal); err != nil || refusal == nil {
				refusal = group.Refusal(cmp.Or(err, home.Sync(ctx)))
			}
		}
		if refusal == nil {
			return nil
		} else if refusal.Status < http.StatusInternalServerError || clock.Sleep(ctx, busyInterval) != nil {
			return refusal
		}
	}
}

func (l *Logins) serveAccount(ctx context.Context, change accountChange) *types.Error {
	home := l.fleet.home
	return group.Refusal(home.Group.UpdateCatalog(ctx, "an account", func(catalog *state.Catalog) (*state.CatalogUpdate, error) {
		owner := catalog.Accounts[change.Account]
		if _, exists := home.State.Settings().Users[change.Account]; exists {
			owner = types.DefaultChannel
		}
		_, exists := catalog.Channels[change.Channel]
		switch {
		case change.Release && catalog.Accounts[change.Account] == change.Channel:
			return &state.CatalogUpdate{Accounts: map[string]*string{change.Account: nil}}, nil
		case change.Release || owner == change.Channel:
			return nil, nil
		case owner != "":
			return nil, types.Conflict("another channel has an account named %q, and the name is what chooses the channel; take another, or delete that one", change.Account)
		case !exists && change.Channel != types.DefaultChannel:
			return nil, types.NoChannel(change.Channel)
		}
		return &state.CatalogUpdate{Accounts: map[string]*string{change.Account: &change.Channel}}, nil
	}))
}
