package binlogserver

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"binraft/internal/mysql/gtid"
)

const (
	maxRefusals = 16
	// refusalLifetime is long because a refused replica stops, and does not remind anyone.
	refusalLifetime = 24 * time.Hour
)

// refusals are the clients that were turned away as diverged, and have not been served since.
type refusals struct {
	mu   sync.Mutex
	list []refusal
}

type refusal struct {
	client, warning string
	extra           gtid.Set
	at              time.Time
}

func refusalKey(client Client) string {
	host, _, _ := net.SplitHostPort(client.RemoteAddr)
	return fmt.Sprintf("%s@%s (%.40s)", client.User, host, cmp.Or(client.UUID, fmt.Sprint("server id ", client.ServerID)))
}

func (r *refusals) note(client Client, extra gtid.Set, reason string) {
	r.forget(client)
	key := refusalKey(client)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.list = append(r.list[max(0, len(r.list)+1-maxRefusals):], refusal{key, fmt.Sprintf("the replica %s is refused: %s", key, reason), extra, time.Now()})
}

func (r *refusals) forget(client Client) {
	key := refusalKey(client)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.list = slices.DeleteFunc(r.list, func(old refusal) bool { return old.client == key })
}

// Warnings names the replicas that this member refuses because they have diverged.
func (s *Server) Warnings() (warnings []string) {
	s.refusals.mu.Lock()
	defer s.refusals.mu.Unlock()
	for _, each := range s.refusals.list {
		if time.Since(each.at) < refusalLifetime && !s.config.History.State.Progress().Executed.ContainsSet(each.extra) {
			warnings = append(warnings, each.warning)
		}
	}
	return warnings
}
