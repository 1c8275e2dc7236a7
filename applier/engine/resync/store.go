package resync

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"binraft/applier/engine/checkpoint"
)

// laneStore keeps the checkpoint of a lane's run in the job's store, and so under the job's claim.
// It cancels no call: a store may give up its connection for that, and the job goes on after it has stopped a run.
type laneStore struct {
	job  *checkpoint.Keeper
	lane int
}

// cleared stands for a document that is of no more use, as a store removes none.
const cleared = "null"

func (s laneStore) prefix() string { return fmt.Sprint("resync", s.lane, ".") }

func (s laneStore) Load(ctx context.Context) (map[string][]byte, error) {
	all, err := s.job.LoadDocuments(context.WithoutCancel(ctx))
	own := map[string][]byte{}
	for name, body := range all {
		if name, is := strings.CutPrefix(name, s.prefix()); is && string(body) != cleared {
			own[name] = body
		}
	}
	return own, err
}

func (s laneStore) named(documents map[string][]byte) map[string][]byte {
	named := map[string][]byte{}
	for name, body := range documents {
		named[s.prefix()+name] = body
	}
	return named
}

// Save is for the run, and put for the job.
func (s laneStore) Save(ctx context.Context, documents map[string][]byte) error {
	return s.job.SaveDocuments(context.WithoutCancel(ctx), s.named(documents))
}

func (s laneStore) put(ctx context.Context, documents map[string][]byte) error {
	return s.job.SaveBeside(context.WithoutCancel(ctx), s.named(documents))
}

func (s laneStore) clear(ctx context.Context) error {
	return s.put(ctx, map[string][]byte{checkpoint.ProgressDocument: []byte(cleared), checkpoint.DefinitionsDocument: []byte(cleared)})
}

func (laneStore) Claim(context.Context, int64) (int64, error) { return 0, errors.ErrUnsupported }
func (laneStore) Reset(context.Context) error                 { return errors.ErrUnsupported }
func (laneStore) Close()                                      {}
