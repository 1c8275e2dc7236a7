package check

import (
	"context"
	"errors"
	"slices"
	"time"

	"binraft/internal/mysql/client"
)

const (
	// A batch is the keys of one comparison. One that has to read whole tables takes more.
	indexedBatch = 500
	scannedBatch = 50_000

	// lockLimit bounds the wait for the job while an application may be waiting for a lock.
	lockLimit   = 2 * time.Second
	maxAttempts = 8
	// stableComparisons is how often a replica, on which a lock stops no writer, must show the same differing row.
	stableComparisons = 4
)

const (
	reasonStopped  = "the job is not running, and the log has changes to them that it has not applied: run the job, and check again"
	reasonChanging = "they kept changing or were locked, and the job did not catch up while they were held: check again when it lags less"
	reasonReplica  = "they kept changing, and a replica cannot hold them still: point source.url at the primary"
)

// pass is one comparison of one group.
type pass struct {
	*Checker
	group  *group
	result *Table
	// repair is to write what differs, and wrote tells that it changed something.
	repair, wrote bool
	// frozen is set if neither the sources nor the targets can change.
	frozen bool
}

func (p *pass) run(ctx context.Context) (err error) {
	suspects := newKeySums(keySumsBytes)
	defer suspects.close()
	if p.result.Rows, err = p.scan(ctx, p.group, suspects); err != nil {
		return err
	}
	size := scannedBatch
	if p.group.indexed() {
		size = indexedBatch
	}
	var batch, left []string
	waited := false
	// Most suspects are changes that the job had yet to apply. One wait for the job clears all of those.
	flush := func(last bool) (err error) {
		if len(batch) > 0 && !p.frozen && p.group.indexed() {
			if !waited {
				if err := p.catchUpUnlocked(ctx); err != nil && !errors.Is(err, errStopped) {
					return err
				}
			}
			if batch, err = p.group.differingKeys(ctx, batch, nil); err != nil {
				return err
			}
			waited = true
		}
		if left, batch = append(left, batch...), nil; len(left) >= size || last {
			err, left = p.resolve(ctx, left, 0), nil
		}
		return err
	}
	err = suspects.drain(func(key string) error {
		if batch = append(batch, key); len(batch) < size {
			return nil
		}
		return flush(false)
	})
	if err != nil {
		return err
	}
	return flush(true)
}

// differingKeys returns the keys that differ just now. It takes no lock, and does not wait for the job.
func (g *group) differingKeys(ctx context.Context, keys []string, hints map[string][]hint) ([]string, error) {
	l := newComparison(g, keys)
	defer l.close()
	l.hints = hints
	err := l.read(ctx, g.sides(), false)
	if errors.Is(err, errTooLarge) {
		l.close()
		first, firstErr := g.differingKeys(ctx, keys[:len(keys)/2], hints)
		second, secondErr := g.differingKeys(ctx, keys[len(keys)/2:], hints)
		return append(first, second...), errors.Join(firstErr, secondErr)
	}
	return l.differing(), err
}

// resolve compares suspects again until each is equal, is proven to differ, or has had maxAttempts.
func (p *pass) resolve(ctx context.Context, keys []string, attempt int) error {
	stable := map[string]stability{}
	for ; len(keys) > 0 && attempt < maxAttempts; attempt++ {
		left, err := p.attempt(ctx, keys, attempt, stable)
		switch {
		case len(keys) > 1 && (errors.Is(err, errTooLarge) || errors.Is(err, errBusy) && p.group.indexed()):
			if err := p.resolve(ctx, keys[:len(keys)/2], attempt); err != nil {
				return err
			}
			return p.resolve(ctx, keys[len(keys)/2:], attempt)
		case err == nil:
			keys = left
		case !errors.Is(err, errBusy) && !errors.Is(err, errLagging) && !errors.Is(err, errStopped):
			return err
		}
	}
	if p.sources.onReplica() {
		p.result.leaveUnsettled(len(keys), reasonReplica)
	} else {
		p.result.leaveUnsettled(len(keys), reasonChanging)
	}
	return nil
}

type stability struct {
	wanted      string
	comparisons int
}

// attempt makes one comparison, concludes on the keys for which it proves something, and returns the others.
func (p *pass) attempt(ctx context.Context, keys []string, attempt int, stable map[string]stability) ([]string, error) {
	state, err := p.JobState(ctx)
	if err == nil && state.resyncs(p.group) {
		err = errResyncing
	} else if err == nil && p.repair {
		err = p.allowRepair(ctx, state)
	}
	if err != nil {
		return nil, err
	}
	l := newComparison(p.group, keys)
	defer l.close()
	l.whole = p.repair
	switch {
	case p.frozen || !state.follows:
		if err := l.read(ctx, p.group.sides(), false); err != nil {
			return nil, err
		}
		return nil, p.conclude(ctx, l, l.differing())
	case !state.Running:
		return nil, p.attemptStopped(ctx, l, state)
	case p.sources.onReplica():
		return p.attemptOnReplica(ctx, l, stable)
	case attempt == 0:
		return p.attemptUnlocked(ctx, l)
	}
	if err := p.catchUpUnlocked(ctx); err != nil {
		return nil, err
	}
	if err := p.readLocked(ctx, l); err != nil {
		return nil, err
	}
	return nil, p.conclude(ctx, l, l.differing())
}

// readAfterCatchUp reads the target once the job has applied all that the source tables have shown.
func (p *pass) readAfterCatchUp(ctx context.Context, l *comparison) error {
	if err := l.snapshot(ctx, p.group.sources); err != nil {
		return err
	}
	if err := p.catchUpUnlocked(ctx); err != nil {
		return err
	}
	if err := l.snapshot(ctx, p.group.copies); err != nil {
		return err
	}
	return l.read(ctx, p.group.sides(), false)
}

// attemptUnlocked proves a difference only if no source committed anything meanwhile.
func (p *pass) attemptUnlocked(ctx context.Context, l *comparison) ([]string, error) {
	before, err := p.sources.positions(ctx, executed)
	if err != nil {
		return nil, err
	}
	l.whole = false
	if err := p.readAfterCatchUp(ctx, l); err != nil {
		return nil, err
	}
	after, err := p.sources.positions(ctx, (*client.Conn).Holdings)
	if err != nil || p.repair || !containAll(before, after) {
		return l.differing(), err
	}
	return nil, p.conclude(ctx, l, l.differing())
}

// readLocked reads all sides as of one moment, by keeping writers off until the job has caught up.
// Rows stay locked until the comparison closes; whole tables only until every side has a snapshot.
func (p *pass) readLocked(ctx context.Context, l *comparison) error {
	if p.group.indexed() {
		if err := l.read(ctx, p.group.sources, true); err != nil {
			return err
		}
		if err := p.catchUp(ctx, lockLimit); err != nil {
			return err
		}
		return l.read(ctx, p.group.copies, false)
	}
	unlock, err := l.lockTables(ctx)
	defer unlock()
	if err != nil {
		return err
	}
	if err := p.catchUp(ctx, lockLimit); err != nil {
		return err
	}
	if err := l.snapshot(ctx, p.group.sides()); err != nil {
		return err
	}
	unlock()
	return l.read(ctx, p.group.sides(), false)
}

// attemptStopped is for a job without a runner. A key with changes in the log that the job has yet to apply proves nothing.
func (p *pass) attemptStopped(ctx context.Context, l *comparison, state JobState) error {
	if err := p.sources.awaitReplicas(ctx, state.saved); err != nil {
		return err
	}
	if err := l.read(ctx, p.group.sides(), false); err != nil {
		return err
	}
	differing := l.differing()
	if len(differing) == 0 {
		return nil
	}
	if err := p.awaitSources(ctx, state.saved); err != nil {
		return err
	}
	proven := slices.DeleteFunc(slices.Clone(differing), func(key string) bool { return p.changes.touches(p.group, key) })
	p.result.leaveUnsettled(len(differing)-len(proven), reasonStopped)
	return p.conclude(ctx, l, proven)
}

// attemptOnReplica takes a key as different once it has differed stableComparisons times in a row, with the same rows on the replica.
func (p *pass) attemptOnReplica(ctx context.Context, l *comparison, stable map[string]stability) (left []string, err error) {
	if p.repair {
		return nil, errors.New("source.url is a replica, whose rows may be older than the target's: to repair while the job runs, point it at the primary")
	}
	logged, err := p.sources.logged(ctx)
	if err != nil {
		return nil, err
	}
	if err := p.sources.awaitReplicas(ctx, logged); err != nil {
		return nil, err
	}
	if err := p.readAfterCatchUp(ctx, l); err != nil {
		return nil, err
	}
	var proven []string
	for _, key := range l.differing() {
		now := stability{wanted: l.wantedOf(key), comparisons: 1}
		if now.wanted == stable[key].wanted {
			now.comparisons += stable[key].comparisons
		}
		if stable[key] = now; now.comparisons >= stableComparisons {
			proven = append(proven, key)
		} else {
			left = append(left, key)
		}
	}
	return left, p.conclude(ctx, l, proven)
}

// conclude reports or repairs keys that are proven to differ.
func (p *pass) conclude(ctx context.Context, l *comparison, keys []string) error {
	var findings []finding
	for _, key := range keys {
		findings = append(findings, l.findings(key)...)
	}
	if p.repair {
		var err error
		if findings, err = p.repairRows(ctx, findings); err != nil {
			return err
		}
	}
	for _, f := range findings {
		p.result.add(f.Difference)
	}
	return nil
}
