package node

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"binraft/api/types"
	"binraft/internal/access"
	"binraft/internal/channel/group"
	"binraft/internal/clock"
	"binraft/internal/config"
	"binraft/internal/trust"
	"binraft/raftnode"
)

const reloadInterval = time.Second

// reload follows the files of the certificates and of the root token until ctx ends.
func (n *network) reload(ctx context.Context) {
	cfg := n.config
	paths := slices.DeleteFunc([]string{cfg.TokenFile, cfg.TLSCert, cfg.TLSKey, cfg.TLSCA, cfg.TLSMySQLCert, cfg.TLSMySQLKey}, func(path string) bool { return path == "" })
	if len(paths) == 0 {
		return
	}
	// What the files held when the member read them is not known, so the first round takes them up again.
	var taken, seen string
	var sound bool
	for first := true; first || clock.Beat(ctx, reloadInterval) == nil; first = false {
		// A file that is being written, or a key whose certificate is still to come, gets a round to settle.
		before := seen
		if seen = digestOf(paths); seen != taken && (first || seen == before) {
			taken, sound = seen, n.takeUp(first)
		}
		// With a broken file, the member would present a new token under its old certificate.
		if !sound || seen != taken {
			continue
		}
		if done := n.root.Rotate(func(token string, authority *trust.Authority) []access.Answer {
			return n.askWith(ctx, token, authority)
		}); done != "" {
			n.noteChange(done, n.secure())
		}
	}
}

func digestOf(paths []string) string {
	sum := sha256.New()
	for _, path := range paths {
		content, err := os.ReadFile(path)
		fmt.Fprintln(sum, content, err)
	}
	return string(sum.Sum(nil))
}

func (n *network) takeUp(quietly bool) (sound bool) {
	var err error
	if n.config.TokenFile != "" {
		var tokens []string
		if tokens, err = config.ReadTokens(n.config.TokenFile); slices.Contains(tokens, n.config.ReadToken) {
			err = errors.New("--token-file has the --read-token")
		} else if err == nil {
			n.root.List(tokens)
		}
	}
	if err = errors.Join(err, n.secure()); err != nil || !quietly {
		n.noteChange("this member has read its certificates and its token again", err)
	}
	return err == nil
}

func (n *network) noteChange(done string, err error) {
	if err != nil {
		n.logger.WithError(err).Error("a changed file is not used, and the member keeps what it had; mend the file")
		return
	}
	n.logger.Info(done)
	n.trail.Record(types.AuditRecord{Kind: types.AuditChange, From: "this member's files", What: done})
}

// askWith calls the other members with a root token. One that does not know it fails the TLS handshake, and so never gets it.
func (n *network) askWith(ctx context.Context, token string, authority *trust.Authority) []access.Answer {
	dialer := n.secured.Load().peerDialer
	dialer.Authority, dialer.MayFallBack = authority, nil
	client := raftnode.NewClient(func() string { return token }, dialer.Transport(peerDialTimeout))
	defer client.Close()
	// One that has never started will be given the token of its day.
	others := slices.DeleteFunc(slices.Clone(n.raft.Load().Status().Membership.Members), func(m raftnode.Member) bool {
		return m.Name == n.config.Name || m.Disk == "" && m.Learner
	})
	answers, _ := group.AskEachWithin(ctx, peerDialTimeout, others, func(ctx context.Context, member raftnode.Member) (access.Answer, error) {
		answer := access.Answer{Member: member.Name}
		answer.Err = client.Ask(ctx, n.config.Name, member.PeerURL+access.RootPath, nil, &answer.Root)
		return answer, nil
	})
	return answers
}
