package node

import (
	"context"
	"time"

	"binraft/internal/channel/mend"
	"binraft/internal/clock"
	"binraft/raftnode"
	"binraft/storage"
)

const (
	scrubBytesPerSecond = 16 << 20
	// The first scrub waits until a restarted member has its clients back.
	firstScrubDelay, scrubInterval = time.Minute, 24 * time.Hour
)

// openLog mends from the other members what would keep this one from starting.
func (m *member) openLog(ctx context.Context, disk storage.FS) (err error) {
	client := raftnode.NewClient(m.config.Token, m.network.peerDialer.Transport(peerDialTimeout))
	defer client.Close()
	options := storage.Options{FS: disk, SegmentSize: m.config.SegmentSize, ObserveSync: m.latencies.ObserveFsync}
	m.log, m.mender, err = mend.Open(ctx, m.config.DataDir, options, client, m.logger)
	return err
}

func (m *member) mendDamage(ctx context.Context) {
	client := raftnode.NewClient(m.config.Token, m.network.peerDialer.Transport(peerDialTimeout))
	defer client.Close()
	m.mender.Run(ctx, mend.Peers{Client: client, Self: m.config.Name, Membership: func() raftnode.Membership { return m.raft.Status().Membership }})
}

// scrub reads the whole log now and then, so that damage is found while other members still have good copies.
func (m *member) scrub(ctx context.Context) {
	for delay := firstScrubDelay; clock.Sleep(ctx, delay) == nil; delay = scrubInterval {
		_ = m.log.Scrub(ctx, scrubBytesPerSecond) // the mender hears of what it finds
	}
}
