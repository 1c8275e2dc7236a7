package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/mattn/go-isatty"
	"github.com/sirupsen/logrus"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"binraft/applier"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/progress"
	"binraft/applier/model"
	"binraft/internal/clock"
)

const (
	// A job logs its progress this often, or rarely while nothing moves.
	busyLogInterval, idleLogInterval = 5 * time.Second, time.Minute
	// rateWindow is how far back a rate looks.
	rateWindow = 10 * time.Second
	// maxTableBars keeps the display within a small terminal.
	maxTableBars = 8
)

func isTerminal(w io.Writer) bool {
	file, isFile := w.(*os.File)
	return isFile && isatty.IsTerminal(file.Fd())
}

// showProgress displays a job's progress as bars or as log lines. Calls of report must not overlap, and finish
// follows the last. Until then the log writes through the bars, so that its lines appear above them.
func showProgress(log *logrus.Logger, withBars bool) (report func(applier.Status), finish func()) {
	if !withBars {
		lines := &progressLines{log: log}
		return func(s applier.Status) { lines.report(s, time.Now()) }, func() {}
	}
	terminal := log.Out
	bars := newProgressBars(terminal)
	log.SetOutput(bars.container)
	return bars.report, func() {
		log.SetOutput(terminal)
		bars.finish()
	}
}

func describeCopy(copied applier.TableProgress, rate int64) string {
	text := fmt.Sprintf("%s of ~%s rows, %s/s", humanize.Comma(copied.Rows), humanize.Comma(max(copied.Estimate, copied.Rows)), humanize.Comma(rate))
	if rate > 0 && copied.Estimate > copied.Rows {
		text += fmt.Sprintf(", %s left", time.Duration((copied.Estimate-copied.Rows+rate-1)/rate)*time.Second)
	}
	return text
}

// jobMeter measures a whole job.
type jobMeter struct{ rows, changes clock.Rate }

// describe returns a line about the job, and the sum of its tables. A finished table counts with its rows, not its estimate.
func (o *jobMeter) describe(s applier.Status, now time.Time) (text string, all applier.TableProgress) {
	if s.GivingWay != "" {
		defer func() { text += ", giving way: " + s.GivingWay }()
	}
	for _, table := range s.Tables {
		if all.Rows, all.Estimate = all.Rows+table.Rows, all.Estimate+table.Rows; !table.Done {
			all.Estimate += max(table.Estimate-table.Rows, 0)
		}
	}
	if s.Phase == checkpoint.Copying {
		return describeCopy(all, int64(o.rows.PerSecond(all.Rows, now, rateWindow))), all
	}
	lag := "unknown"
	if s.LagKnown {
		lag = s.Lag.Round(time.Millisecond).String()
		if len(s.Resyncs) > 0 {
			lag += fmt.Sprintf(", and %s for the other tables", s.StreamLag.Round(time.Millisecond))
		}
	}
	return fmt.Sprintf("%s changes, %s/s, lag %s", humanize.Comma(s.Changes), humanize.Comma(int64(o.changes.PerSecond(s.Changes, now, rateWindow))), lag), all
}

// describeResyncs returns what a log line adds about the first of the resyncs.
func describeResyncs(resyncs []progress.ResyncProgress) (text string) {
	const most = 3
	for _, r := range resyncs[:min(len(resyncs), most)] {
		text += fmt.Sprintf("; %s: %s", progress.TargetName(r.Name), describeResync(r.State, r.Rows, r.Estimate))
	}
	if len(resyncs) > most {
		text += fmt.Sprintf("; %d more", len(resyncs)-most)
	}
	return text
}

func isMoving(phase string) bool {
	return phase == checkpoint.Copying || phase == checkpoint.CatchingUp || phase == checkpoint.Streaming || phase == progress.Resyncing
}

// progressLines logs a job's progress.
type progressLines struct {
	log   logrus.FieldLogger
	meter jobMeter
	// logged is the time of the last line, and count the rows and changes then.
	logged time.Time
	count  int64
}

func (l *progressLines) report(s applier.Status, now time.Time) {
	if !isMoving(s.Phase) {
		return
	} else if l.logged.IsZero() {
		l.logged = now
	}
	text, all := l.meter.describe(s, now)
	count, quiet := all.Rows+s.Changes, now.Sub(l.logged)
	if quiet >= idleLogInterval || quiet >= busyLogInterval && (count != l.count || s.Phase != checkpoint.Streaming) {
		l.log.Infof("%s: %s%s", s.Phase, text, describeResyncs(s.Resyncs))
		l.logged, l.count = now, count
	}
}

// progressBars draws a bar for the job, and one for each table that is being copied.
type progressBars struct {
	container *mpb.Progress
	meter     jobMeter
	phase     string
	job       *progressBar
	// tables are by their names on the source, and resyncs by those on the target.
	tables, resyncs map[model.Name]*progressBar
}

func newProgressBars(terminal io.Writer) *progressBars {
	return &progressBars{container: mpb.New(mpb.WithOutput(terminal), mpb.WithAutoRefresh()),
		tables: map[model.Name]*progressBar{}, resyncs: map[model.Name]*progressBar{}}
}

// finish takes the bars off the terminal.
func (b *progressBars) finish() {
	b.clear()
	b.container.Wait()
}

type progressBar struct {
	*mpb.Bar
	text atomic.Value // a string
	rate clock.Rate
}

func (b *progressBars) add(name string, style mpb.BarFillerBuilder) *progressBar {
	const nameWidth = 24
	bar := &progressBar{}
	bar.text.Store("")
	// A table's name may hold escape codes.
	name = strings.Trim(fmt.Sprintf("%.*q", nameWidth, name), `"`)
	bar.Bar = b.container.New(0, style, mpb.PrependDecorators(decor.Name(name, decor.WCSyncWidthR)),
		mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return bar.text.Load().(string) }, decor.WCSyncWidthR)))
	return bar
}

func (b *progressBar) set(done, total int64, text string) {
	b.SetTotal(max(total, done), false)
	b.SetCurrent(done)
	b.text.Store(text)
}

func (b *progressBars) report(s applier.Status) {
	if s.Phase != b.phase {
		b.clear()
		if b.phase = s.Phase; s.Phase == checkpoint.Copying {
			b.job = b.add(s.Phase, mpb.BarStyle())
		} else {
			b.job = b.add(s.Phase, mpb.SpinnerStyle().PositionLeft())
		}
	}
	if !isMoving(s.Phase) {
		return
	}
	now := time.Now()
	text, all := b.meter.describe(s, now)
	b.job.set(all.Rows, all.Estimate, text)
	for _, table := range s.Tables {
		bar := b.tables[table.Name]
		if bar == nil && !table.Done && table.Rows > 0 && len(b.tables) < maxTableBars {
			bar = b.add(table.Name.String(), mpb.BarStyle())
			b.tables[table.Name] = bar
		}
		if bar != nil && table.Done {
			bar.Abort(true)
			delete(b.tables, table.Name)
		} else if bar != nil {
			bar.set(table.Rows, table.Estimate, describeCopy(table, int64(bar.rate.PerSecond(table.Rows, now, rateWindow))))
		}
	}
	b.reportResyncs(s.Resyncs)
}

func (b *progressBars) reportResyncs(resyncs []progress.ResyncProgress) {
	for name, bar := range b.resyncs {
		if !slices.ContainsFunc(resyncs, func(r progress.ResyncProgress) bool { return r.Name == name }) {
			bar.Abort(true)
			delete(b.resyncs, name)
		}
	}
	for _, r := range resyncs {
		if b.resyncs[r.Name] == nil && r.State != progress.Waiting && len(b.resyncs) < maxTableBars {
			b.resyncs[r.Name] = b.add(progress.TargetName(r.Name), mpb.BarStyle())
		}
		if bar := b.resyncs[r.Name]; bar != nil {
			bar.set(r.Rows, r.Estimate, describeResync(r.State, r.Rows, r.Estimate))
		}
	}
}

func (b *progressBars) clear() {
	if b.job != nil {
		b.job.Abort(true)
	}
	for _, bar := range b.tables {
		bar.Abort(true)
	}
	clear(b.tables)
	b.reportResyncs(nil)
}
