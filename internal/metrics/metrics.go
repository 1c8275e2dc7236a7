// Package metrics shows one member to Prometheus. Only two latencies are observed as they
// happen, once for each batch. All else is read from a Snapshot when a scrape comes.
package metrics

import (
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const prefix = "binraft_"

// Latencies are a channel's histograms on one member. They exist before the member knows its cluster.
type Latencies struct{ fsync, ack prometheus.Histogram }

// NewLatencies returns empty histograms.
func NewLatencies() *Latencies {
	histogram := func(name, help string) prometheus.Histogram {
		// From 0.1 ms to 13 s: past MySQL's default semi-sync timeout.
		return prometheus.NewHistogram(prometheus.HistogramOpts{Name: prefix + name, Help: help, Buckets: prometheus.ExponentialBuckets(0.0001, 2, 18)})
	}
	return &Latencies{
		fsync: histogram("fsync_seconds", "The time that one sync of the log took."),
		ack:   histogram("ack_seconds", "The time from proposing a batch until its semi-sync ACK was due."),
	}
}

// ObserveFsync records one sync of the log.
func (l *Latencies) ObserveFsync(took time.Duration) { l.fsync.Observe(took.Seconds()) }

// ObserveAck records one batch's wait for its ACK.
func (l *Latencies) ObserveAck(took time.Duration) { l.ack.Observe(took.Seconds()) }

// Channel is one that a scrape shows.
type Channel struct {
	Name      string
	Latencies *Latencies
	Snapshot  func() Snapshot
}

// Handler serves the metrics, each with the names of the cluster and the member, and of its channel if it has one.
// channels returns those that a caller may see. One that is listed without a Snapshot does not run here, although it should.
func Handler(cluster, member string, channels func(context.Context) []Channel) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		registry := prometheus.NewRegistry()
		own := prometheus.WrapRegistererWith(prometheus.Labels{"cluster": cluster, "member": member}, registry)
		own.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		for _, c := range channels(r.Context()) {
			labelled := prometheus.WrapRegistererWith(prometheus.Labels{"channel": c.Name}, own)
			labelled.MustRegister(collector(func(out series) {
				if out.flag("channel_running", c.Snapshot != nil, "Whether this member runs a channel that belongs on it."); c.Snapshot != nil {
					c.Snapshot().write(out)
				}
			}))
			if c.Latencies != nil {
				labelled.MustRegister(c.Latencies.fsync, c.Latencies.ack)
			}
		}
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}).ServeHTTP(w, r)
	})
}

type collector func(series)

// Describe announces nothing, as the series come and go with leadership, readers and jobs.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (write collector) Collect(out chan<- prometheus.Metric) { write(series{out: out}) }

// series writes samples that share their labels.
type series struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

func (s series) with(labels prometheus.Labels) series { return series{s.out, labels} }

func (s series) sample(kind prometheus.ValueType, name string, value float64, help string) {
	desc := prometheus.NewDesc(prefix+name, help, nil, s.labels)
	metric, err := prometheus.NewConstMetric(desc, kind, value)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	s.out <- metric
}

func (s series) gauge(name string, value float64, help string) {
	s.sample(prometheus.GaugeValue, name, value, help)
}

func (s series) counter(name string, value int64, help string) {
	s.sample(prometheus.CounterValue, name, float64(value), help)
}

func (s series) flag(name string, set bool, help string) {
	value := 0.0
	if set {
		value = 1
	}
	s.gauge(name, value, help)
}
