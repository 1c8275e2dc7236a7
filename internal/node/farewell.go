package node

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"binraft/api/types"
	"binraft/internal/clock"
	"binraft/raftnode"
)

// farewellTime outlasts the pause between two looks of the console.
const farewellTime = 3 * time.Second

// farewell lets an open console learn that its member was removed, where it would else see it die.
type farewell struct {
	lastLook atomic.Pointer[time.Time]
}

// look is called for each look of a console, with the cause that has stopped Raft, if any.
func (f *farewell) look(stopped error) error {
	if errors.Is(stopped, raftnode.ErrRemoved) {
		return types.Errorf(http.StatusGone, "%v", stopped)
	}
	f.lastLook.Store(new(time.Now()))
	return nil
}

// linger keeps a removed member for a moment, if a console has just looked.
func (f *farewell) linger(ctx context.Context, stopped error) {
	if last := f.lastLook.Load(); errors.Is(stopped, raftnode.ErrRemoved) && last != nil && time.Since(*last) < farewellTime {
		_ = clock.Sleep(ctx, farewellTime)
	}
}
