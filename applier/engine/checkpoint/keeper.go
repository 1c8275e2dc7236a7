package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"binraft/applier/endpoint"
	"binraft/internal/clock"
	"binraft/internal/mysql/gtid"
)

// QuietInterval is how often an idle runner checks its claim, and saves a position that has only passed other tables.
const QuietInterval = time.Second

// Keeper has a runner's checkpoint in memory, and saves it. One save serves all who asked before it began.
// It is also the runner's endpoint.Claim and endpoint.Notes.
type Keeper struct {
	// State is nil until the job has one. The Mutex guards it while the workers of a copy run; otherwise one goroutine has it.
	*State
	sync.Mutex
	Store endpoint.StoreParts
	// Publish is shown each state that is about to be saved.
	Publish func(*State)
	// NewDefinitions tells that a catalog has changed since the last save.
	NewDefinitions bool
	// Suspended makes Save do nothing inside a transaction that the State cannot tell of in part:
	// a CREATE TABLE ... SELECT, whose catalog is ahead of its position, and any that is written exactly once.
	Suspended bool
	// Saved has the positions that are in the store, and Kept those from which the sources must therefore keep their logs.
	Saved, Kept atomic.Pointer[[]gtid.Set]
	turn

	// asked counts the calls of Save, and covered those that a finished save has served. saving guards all below it.
	asked   atomic.Int64
	saving  sync.Mutex
	covered int64
	last    time.Time
	// bytes is the size of the last save that had no definitions.
	bytes int
	// withheld has documents that wait for the next Save.
	withheld map[string][]byte
	// marks are by shard, and stamp is that of the latest save.
	marks map[int]endpoint.Marks
	stamp Stamp
}

// Age is the time since the last save.
func (k *Keeper) Age() time.Duration {
	k.saving.Lock()
	defer k.saving.Unlock()
	return time.Since(k.last)
}

// Due tells whether a save that is made every interval during a copy should be made now. The checkpoint
// then lists every table, so with thousands of them it is saved less often, and a crash repeats more.
func (k *Keeper) Due(interval time.Duration) bool {
	const bytesPerSecond = 128 << 10
	k.saving.Lock()
	defer k.saving.Unlock()
	return time.Since(k.last) >= max(interval, time.Duration(k.bytes)*time.Second/bytesPerSecond)
}

// Save stores the checkpoint as it is now.
func (k *Keeper) Save(ctx context.Context) error {
	if k.Suspended {
		return nil
	} else if err := k.takeTurn(ctx); err != nil {
		return err
	}
	ticket := k.asked.Add(1)
	k.saving.Lock()
	defer k.saving.Unlock()
	if k.covered >= ticket {
		return nil
	}
	k.Lock()
	covers, positions, kept := k.asked.Load(), k.Positions(), k.KeptFrom()
	documents, err := k.Documents(k.NewDefinitions)
	k.Publish(k.State)
	k.Unlock()
	if err == nil {
		maps.Copy(documents, k.withheld)
		err = k.store(ctx, documents)
	}
	if err != nil {
		return fmt.Errorf("saving the checkpoint: %w", err)
	}
	if !k.NewDefinitions {
		k.bytes = len(documents[ProgressDocument])
	}
	k.covered, k.last, k.NewDefinitions, k.withheld = covers, time.Now(), false, nil
	k.endTurn()
	k.Saved.Store(&positions)
	k.Kept.Store(&kept)
	return nil
}

// Loaded tells the keeper that its State is what the store has.
func (k *Keeper) Loaded() {
	k.Saved.Store(new(k.Positions()))
	k.Kept.Store(new(k.KeptFrom()))
}

// SaveDocuments stores documents beside those of the State. It is safe for concurrent use, as is LoadDocuments.
func (k *Keeper) SaveDocuments(ctx context.Context, documents map[string][]byte) error {
	k.saving.Lock()
	defer k.saving.Unlock()
	return k.store(ctx, documents)
}

// SaveBeside is SaveDocuments for the goroutine that has the State. While that has uncommitted writes, the documents wait for its next Save.
func (k *Keeper) SaveBeside(ctx context.Context, documents map[string][]byte) error {
	if k.Uncommitted() {
		for name, body := range documents {
			k.SetNote(name, body)
		}
		return nil
	} else if err := k.takeTurn(ctx); err != nil {
		return err
	}
	defer k.endTurn()
	return k.SaveDocuments(ctx, documents)
}

// SetNote implements endpoint.Notes.
func (k *Keeper) SetNote(name string, body []byte) {
	k.saving.Lock()
	defer k.saving.Unlock()
	if k.withheld == nil {
		k.withheld = map[string][]byte{}
	}
	k.withheld[name] = body
}

// Note implements endpoint.Notes.
func (k *Keeper) Note(ctx context.Context, name string) ([]byte, error) {
	k.saving.Lock()
	defer k.saving.Unlock()
	if body, waits := k.withheld[name]; waits {
		return body, nil
	}
	documents, err := k.Store.Load(ctx)
	return documents[name], err
}

// LoadDocuments returns all that the store has.
func (k *Keeper) LoadDocuments(ctx context.Context) (map[string][]byte, error) {
	k.saving.Lock()
	defer k.saving.Unlock()
	return k.Store.Load(ctx)
}

// Check implements endpoint.Claim.
func (k *Keeper) Check(ctx context.Context) error { return k.SaveDocuments(ctx, nil) }

// AwaitSole implements endpoint.Claim.
func (k *Keeper) AwaitSole(ctx context.Context) error {
	// A runner that is not paused looks at its claim every QuietInterval.
	const patience, pause = 3 * QuietInterval, 50 * time.Millisecond
	for began := time.Now(); k.Store.Alone != nil; {
		if alone, err := k.Store.Alone(ctx); alone || err != nil {
			return err
		} else if time.Since(began) > patience {
			return endpoint.Retryable(errors.New("an earlier runner of this job has not ended, and this target cannot shut it out: " +
				"if it is paused, it could send old rows after newer ones, so end or wake that process"))
		}
		if err := clock.Sleep(ctx, pause); err != nil {
			return err
		}
	}
	return nil
}
