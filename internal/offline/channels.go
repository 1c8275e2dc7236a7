package offline

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"binraft/api/types"
	"binraft/internal/channel"
	"binraft/raftnode"
	"binraft/storage"
)

// pick returns the directories of the channel that is named, or with "" of all, the default one first.
func pick(dataDir, only string) ([]channel.Stored, error) {
	stored, err := channel.Dirs(dataDir)
	stored = slices.DeleteFunc(slices.Insert(stored, 0, channel.Stored{Name: types.DefaultChannel, Dir: dataDir}), func(s channel.Stored) bool {
		_, missing := raftnode.LoadIdentity(storage.MetaOnly(s.Dir, storage.Options{}))
		return s.Discarded || cmp.Or(only, s.Name) != s.Name || s.ID != "" && errors.Is(missing, fs.ErrNotExist)
	})
	if err == nil && len(stored) == 0 {
		err = fmt.Errorf("%s has no channel named %q", dataDir, only)
	}
	return stored, err
}

// Verify checks a stopped member's data directory, and changes nothing. only names one channel, or is "" for all.
// The report is that of the first, with the others in Channels.
func Verify(dataDir, only string) (VerifyReport, error) {
	stored, err := pick(dataDir, only)
	if err != nil {
		return VerifyReport{}, err
	}
	var reports []VerifyReport
	var failures []error
	for _, s := range stored {
		report, err := verify(s.Dir)
		if report.Channel = s.Name; err != nil && s.ID != "" {
			err = fmt.Errorf("the channel %s: %w", s.Name, err)
		}
		reports, failures = append(reports, report), append(failures, err)
	}
	reports[0].Channels = reports[1:]
	return reports[0], errors.Join(failures...)
}

// Recover makes a stopped member the only one of a channel that has lost its quorum for good, or with "" of the whole cluster.
// It changes nothing unless it can read them all.
func Recover(dataDir, only string, dryRun bool) (RecoverReport, error) {
	stored, err := pick(dataDir, only)
	if err != nil {
		return RecoverReport{}, err
	} else if only == types.DefaultChannel {
		return RecoverReport{}, errors.New("the default channel's members are the cluster's, so it is recovered along with all others: leave --channel out")
	}
	var reports []RecoverReport
	for _, trial := range slices.Compact([]bool{true, dryRun}) {
		reports = nil
		// The default channel comes last, so that a run that breaks off leaves no cluster of one whose channels await the others.
		for _, s := range slices.Backward(stored) {
			report, err := recoverChannel(s.Dir, trial)
			if report.Channel = s.Name; err != nil && s.ID != "" {
				return report, fmt.Errorf("the channel %s: %w", s.Name, err)
			} else if err != nil {
				return report, err
			}
			reports = slices.Insert(reports, 0, report)
		}
	}
	reports[0].Channels = reports[1:]
	return reports[0], nil
}
