package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/vbauerster/mpb/v8"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/clock"
)

const (
	stepPollInterval = 200 * time.Millisecond
	// stepPollTimeout is the longest that the report of the steps delays a failover, or its result.
	stepPollTimeout = 2 * time.Second
	// catchUpLineInterval spaces the lines that stand in for the bar where there is no terminal.
	catchUpLineInterval = 2 * time.Second
)

// reportSteps prints the steps of the failover that the caller is about to ask for, until it calls finish.
func reportSteps(ctx context.Context, client *apiclient.Client, out io.Writer) (finish func()) {
	r := &stepReporter{client: client, out: out, terminal: isTerminal(out)}
	r.skipOldEvents(ctx)
	polling, stop := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for clock.Sleep(polling, stepPollInterval) == nil {
			r.poll(polling)
		}
	}()
	return func() {
		stop()
		<-stopped
		r.printEvents(ctx)
		r.removeBar()
	}
}

// stepReporter takes the steps from the cluster's events, which miss none however short. A cluster that is not fully
// upgraded records no events, and then has the steps shown that a poll happens to see. A failed poll is
// ignored, as the failover's own call reports what matters.
type stepReporter struct {
	client   *apiclient.Client
	out      io.Writer
	terminal bool

	// after is the ID of the last event seen. It is valid if hasEvents is set.
	after     uint64
	hasEvents bool
	// printedEvent is set once an event has described this failover. Until then, step is the last one printed from a poll.
	printedEvent bool
	step         string

	bars     *progressBars // nil while no bar is shown
	lastLine time.Time
}

func (r *stepReporter) skipOldEvents(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, stepPollTimeout)
	defer cancel()
	latest, err := r.client.Events(ctx, 0, 1)
	if r.hasEvents = err == nil; r.hasEvents && len(latest) > 0 {
		r.after = latest[0].ID
	}
}

func (r *stepReporter) poll(ctx context.Context) {
	statusCtx, cancel := context.WithTimeout(ctx, stepPollTimeout)
	defer cancel()
	status, err := r.client.FailoverStatus(statusCtx)
	// After a new event the status may be that of a step which has ended.
	if r.printEvents(ctx) || err != nil || status.State != types.FailoverRunning {
		return
	}
	if !r.printedEvent && status.Step != r.step {
		r.step = status.Step
		r.printLine(time.Now(), status.Step, "under way")
	}
	switch {
	case status.Progress == nil:
		r.removeBar()
	case r.terminal:
		r.drawBar(status.Step, *status.Progress)
	case time.Since(r.lastLine) >= catchUpLineInterval:
		r.lastLine = time.Now()
		r.printLine(r.lastLine, status.Step, describeCatchUp(*status.Progress))
	}
}

// printEvents prints the failover's new events, and tells whether there were any.
func (r *stepReporter) printEvents(ctx context.Context) (printed bool) {
	if !r.hasEvents {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, stepPollTimeout)
	defer cancel()
	events, _ := r.client.Events(ctx, r.after, 0)
	for _, event := range slices.Backward(events) {
		r.after = event.ID
		if label := stepLabel(event); label != "" {
			r.printLine(event.Time, label, event.Message)
			r.printedEvent, printed = true, true
		}
	}
	return printed
}

// stepLabel is empty for an event that is no part of a failover.
func stepLabel(event types.Event) string {
	switch event.Kind {
	case types.EventFailoverStarted:
		return "started"
	case types.EventFailoverStep:
		return event.Step
	case types.EventCandidateChanged:
		return types.StepChoose
	case types.EventHookDone, types.EventHookFailed:
		return "hook"
	case types.EventFailoverDone:
		return types.FailoverDone
	case types.EventFailoverAborted:
		return types.FailoverAborted
	}
	return ""
}

func (r *stepReporter) printLine(at time.Time, label, text string) {
	r.removeBar()
	fmt.Fprintln(r.out, printable(fmt.Sprintf("%s  %-9s  %s", at.Local().Format("15:04:05.000"), label, text)))
}

func (r *stepReporter) drawBar(step string, progress types.CatchUpProgress) {
	if r.bars == nil {
		r.bars = newProgressBars(r.out)
		r.bars.job = r.bars.add(step, mpb.BarStyle())
	}
	r.bars.job.set(progress.Applied, progress.Applied+progress.Left, describeCatchUp(progress))
}

func (r *stepReporter) removeBar() {
	if r.bars != nil {
		r.bars.finish()
		r.bars = nil
	}
}

func describeCatchUp(progress types.CatchUpProgress) string {
	text := fmt.Sprintf("%s of %s transactions applied", humanize.Comma(progress.Applied), humanize.Comma(progress.Applied+progress.Left))
	if progress.SecondsLeft != nil {
		text += fmt.Sprintf(", %s left", secondsText(progress.SecondsLeft))
	}
	return text
}
