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
	maxDivergedReplicas = 16
	// divergedLifetime is long because a refused replica stops, and does not connect again to renew the warning.
	divergedLifetime = 24 * time.Hour
)

// divergedReplicas are the clients that were refused for having diverged, and have not been served since.
type divergedReplicas struct {
	mu   sync.Mutex
	list []divergedReplica
}

type divergedReplica struct {
	client, warning string
	extra           gtid.Set
	at              time.Time
}

func replicaKey(client Client) string {
	host, _, _ := net.SplitHostPort(client.RemoteAddr)
	return fmt.Sprintf("%s@%s (%.40s)", client.User, host, cmp.Or(client.UUID, fmt.Sprint("server id ", client.ServerID)))
}

func (r *divergedReplicas) note(client Client, extra gtid.Set, reason string) {
	r.forget(client)
	key := replicaKey(client)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.list = append(r.list[max(0, len(r.list)+1-maxDivergedReplicas):], divergedReplica{key, fmt.Sprintf("the replica %s is refused: %s", key, reason), extra, time.Now()})
}

func (r *divergedReplicas) forget(client Client) {
	key := replicaKey(client)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.list = slices.DeleteFunc(r.list, func(old divergedReplica) bool { return old.client == key })
}

// Warnings names the replicas that this member refuses because they have diverged.
func (s *Server) Warnings() (warnings []string) {
	s.divergedReplicas.mu.Lock()
	defer s.divergedReplicas.mu.Unlock()
	for _, each := range s.divergedReplicas.list {
		if time.Since(each.at) < divergedLifetime && !s.config.History.State.Progress().Executed.ContainsSet(each.extra) {
			warnings = append(warnings, each.warning)
		}
	}
	return warnings
}
