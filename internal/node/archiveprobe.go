package node

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"binraft/internal/channel/archive"
	"binraft/raftnode"
)

// archiveProbePath is known from cluster version 2.
const archiveProbePath = "/member/archive-probe"

// checkArchiveShared refuses a directory that a quorum does not see. A folder on the leader's own
// disk would hold the only copy of what is purged.
func (m *member) checkArchiveShared(ctx context.Context, opened *archive.Archive) error {
	membership := m.raft.Status().Membership
	if membership.InUse() < raftnode.Version2 {
		return nil
	}
	return opened.CheckShared(func(probe string) error {
		voters := membership.Voters()
		var blind []string
		for _, voter := range voters {
			if voter.Name != m.config.Name && !m.seesProbe(ctx, voter, probe) {
				blind = append(blind, voter.Name)
			}
		}
		if len(voters)-len(blind) >= membership.Quorum() {
			return nil
		}
		return fmt.Errorf("%s cannot see what %s writes to the archive's folder; mount the same one at that path on every member, or use S3", strings.Join(blind, ", "), m.config.Name)
	})
}

func (m *member) seesProbe(ctx context.Context, other raftnode.Member, probe string) (sees bool) {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	err := m.raft.Get(ctx, other.PeerURL, archiveProbePath+"?name="+probe, &sees)
	return err == nil && sees
}

func (m *member) serveArchiveProbe(w http.ResponseWriter, r *http.Request) {
	settings := m.state.Settings()
	opened, _ := m.history.Archives.For(settings)
	_ = json.NewEncoder(w).Encode(opened != nil && opened.HasProbe(r.URL.Query().Get("name")))
}
