package throttle

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"binraft/applier/connector"
	"binraft/applier/endpoint"
	"binraft/applier/jobfile"
)

// loadGauge holds one source against limit.max_load.
type loadGauge struct {
	endpoint.LoadProbe
	url  endpoint.URL
	most jobfile.Thresholds
}

// newLoadGauge has no probe for a source that cannot be asked.
func newLoadGauge(job *jobfile.Job, source int, connectors connector.Table) loadGauge {
	g := loadGauge{url: job.Sources[source].CopyURL(), most: job.Limit.MaxLoad}
	if open := connectors.Of(g.url).OpenLoadProbe; open != nil {
		g.LoadProbe = open(g.url)
	}
	return g
}

// excess says why the source is too busy, or returns "". One that does not answer may be the busiest of all.
func (g loadGauge) excess(ctx context.Context) string {
	names := g.most.Names()
	values, err := g.Load(ctx, names)
	if err != nil {
		return fmt.Sprintf("the source %s does not tell its load: %v", g.url, err)
	}
	for i, name := range names {
		if values[i] > g.most[name] {
			return fmt.Sprintf("the source %s is busy: %s is %s, and limit.max_load allows %s", g.url, name, number(values[i]), number(g.most[name]))
		}
	}
	return ""
}

func number(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) }

// LagGauge holds the replicas of a job's targets against limit.max_replica_lag. It is for one goroutine at a time.
type LagGauge struct {
	probes []endpoint.LagProbe
	most   time.Duration
}

// NewLagGauge connects to nothing yet. The gauge must be closed.
func NewLagGauge(job *jobfile.Job, connectors connector.Table) *LagGauge {
	g := &LagGauge{most: time.Duration(job.Limit.MaxReplicaLag)}
	opened := map[string]bool{}
	for _, target := range job.Targets {
		url := target.Shards[0]
		replicas := slices.DeleteFunc(slices.Clone(job.Limit.Replicas), func(replica endpoint.URL) bool { return replica.Scheme != url.Scheme })
		if g.most > 0 && !opened[url.Scheme] && (len(replicas) > 0 || url.Can.ListsReplicas) {
			g.probes, opened[url.Scheme] = append(g.probes, connectors.Of(url).OpenLagProbe(job.ShardsOf(url.Scheme), replicas)), true
		}
	}
	return g
}

// Close ends its connections.
func (g *LagGauge) Close() {
	for _, probe := range g.probes {
		probe.Close()
	}
}

func (g *LagGauge) lags(ctx context.Context) (all []endpoint.ReplicaLag) {
	for _, probe := range g.probes {
		all = append(all, probe.Lags(ctx)...)
	}
	return all
}

// Excess says which replica lags, or returns "". One that is stopped, broken or silent counts as lagging.
func (g *LagGauge) Excess(ctx context.Context) string {
	lagging := slices.DeleteFunc(g.lags(ctx), func(r endpoint.ReplicaLag) bool { return r.Err == nil && r.Lag <= g.most })
	if len(lagging) == 0 {
		return ""
	}
	first := lagging[0]
	why := fmt.Sprintf("%s is %v behind, and limit.max_replica_lag allows %v", first.Name, first.Lag.Round(time.Millisecond), g.most)
	if first.Err != nil {
		why = fmt.Sprintf("%s counts as lagging: %v", first.Name, first.Err)
	} else if first.Delay > 0 {
		why += fmt.Sprintf("; it is set to a delay of %v, so allow more, or name only other replicas in limit.replicas", first.Delay)
	}
	if len(lagging) > 1 {
		why += fmt.Sprintf(" (%d replicas lag in all)", len(lagging))
	}
	return why
}

// checkPatience keeps a server that is away from holding up the start of a job.
const checkPatience = 3 * time.Second

// Check returns what would pause a job until its file or a grant changes, such as an unknown variable.
func Check(ctx context.Context, job *jobfile.Job, connectors connector.Table) (problems []error) {
	ask := func(question func(context.Context)) {
		ctx, cancel := context.WithTimeout(ctx, checkPatience)
		defer cancel()
		question(ctx)
	}
	note := func(what string, err error) {
		if err != nil && !endpoint.IsRetryable(err) {
			problems = append(problems, fmt.Errorf("%s: %w", what, err))
		}
	}
	for i := 0; job.Limit.MaxLoad != nil && i < len(job.Sources); i++ {
		ask(func(ctx context.Context) {
			g := newLoadGauge(job, i, connectors)
			defer g.Close()
			_, err := g.Load(ctx, g.most.Names())
			note("limit.max_load on "+g.url.String(), err)
		})
	}
	ask(func(ctx context.Context) {
		g := NewLagGauge(job, connectors)
		defer g.Close()
		for _, replica := range g.lags(ctx) {
			note("limit.max_replica_lag cannot watch "+replica.Name, replica.Err)
		}
	})
	return problems
}
