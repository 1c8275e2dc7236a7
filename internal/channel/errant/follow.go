package errant

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"time"

	"binraft/internal/channel/group"
	"binraft/internal/channel/state"
	"binraft/internal/clock"
)

const (
	// revisitAfter finds the files that were copied here but never listed. It is also the longest pause after a failure.
	revisitAfter = time.Minute
	firstRetry   = 250 * time.Millisecond
)

// Run keeps the folder equal to the topology's list until ctx ends: it fetches what this member lacks, and deletes what is no longer listed.
// It reads each file once, so a start replaces a damaged copy.
func (s *Store) Run(ctx context.Context) {
	intact, retry := map[string]bool{}, clock.Backoff(firstRetry, revisitAfter)
	for ctx.Err() == nil {
		settings, pause := s.group.State.Settings(), revisitAfter
		if err := errors.Join(s.deleteUnwanted(ctx), s.fetchListed(ctx, settings, intact)); err == nil {
			retry.Reset()
		} else if pause = retry.NextBackOff(); ctx.Err() == nil && s.group.InTouch() == nil {
			s.logger.WithError(err).Warn("the files of errant transactions are not up to date on this member")
		}
		waiting, cancel := context.WithTimeout(ctx, pause)
		s.group.State.AwaitSettings(waiting, func(now *state.Settings) bool { return now.Topology.Revision != settings.Topology.Revision })
		cancel()
	}
}

// fetchListed obtains the listed files. intact has those that it need not read again.
func (s *Store) fetchListed(ctx context.Context, settings *state.Settings, intact map[string]bool) error {
	before := maps.Clone(intact)
	clear(intact)
	var failures []error
	for _, file := range settings.Topology.ErrantFiles {
		_, err := os.Stat(s.folder.pathOf(file.Name))
		if err != nil || !before[file.Name] {
			err = s.obtain(ctx, file, s.others())
		}
		intact[file.Name], failures = err == nil, append(failures, err)
	}
	return errors.Join(failures...)
}

// deleteUnwanted deletes only on the leader's word, since this member's list may be behind, and no list has a file that is being saved.
// It looks at the folder before it asks, so the answer covers each file that it saw.
func (s *Store) deleteUnwanted(ctx context.Context) error {
	return s.inTurn(ctx, func() error {
		names, err := s.folder.list()
		if names = without(names, s.wanted()); err != nil || len(names) == 0 {
			return err
		}
		wanted, err := s.askLeader(ctx)
		if err != nil {
			return err
		}
		for _, name := range without(names, wanted) {
			if err := os.Remove(s.folder.pathOf(name)); err != nil {
				return err
			}
			s.logger.Infof("deleted %s, which no instance lists", s.folder.pathOf(name))
		}
		return nil
	})
}

func (s *Store) askLeader(ctx context.Context) (wanted map[string]int64, err error) {
	status := s.group.Status()
	switch leader, known := status.Membership.ByID(status.Leader); {
	case !known:
		return nil, group.ErrNoLeader
	case leader.Name == s.group.Self:
		return s.wantedByLeader(ctx)
	default:
		err = s.group.Ask(ctx, leader.PeerURL, PeerPath, &wanted)
		return wanted, err
	}
}

func without(names []string, wanted map[string]int64) []string {
	return slices.DeleteFunc(names, func(name string) bool {
		_, found := wanted[name]
		return found
	})
}
