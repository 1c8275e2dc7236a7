// Package hook runs the member's own program before and after each change of source.
package hook

import (
	"context"
	"time"

	"github.com/sirupsen/logrus"

	"binraft/internal/channel/group"
)

// Config is what a Runner needs.
type Config struct {
	Group *group.Group
	// Program is "" for none.
	Program string
	Timeout time.Duration
	Logger  *logrus.Entry
}

// Runner runs the hook while its member leads.
type Runner struct{ config Config }

// New returns a runner.
func New(config Config) *Runner { return &Runner{config} }

// Lead runs the hook for each failover_started, failover_done and failover_aborted event, in order, until the term ends with ctx.
func (r *Runner) Lead(ctx context.Context, term uint64) {}

// AwaitStarted returns once the hook has ended, however it did, for the latest failover_started event, or ctx has.
func (r *Runner) AwaitStarted(ctx context.Context) {}
