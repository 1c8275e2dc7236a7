package replay

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/engine/progress"
	"binraft/applier/jobfile"
	"binraft/internal/mysql/gtid"
)

// A replay that is stopped leaves its last batch out. If it told of success, a copy would count as caught up without that batch.
func TestAStoppedReplayDoesNotSucceed(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	router := &pipeline.Router{Job: &jobfile.Job{}, Checkpoint: &checkpoint.Keeper{State: &checkpoint.State{}}}
	err := Run(ctx, Config{Router: router, Progress: progress.New()}, func([]gtid.Set) bool {
		stop()
		return true
	})
	require.ErrorIs(t, err, context.Canceled)
}
