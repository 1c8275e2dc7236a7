package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"binraft/api/types"
)

// Cluster is what the leader knows of the whole.
type Cluster struct {
	Source types.SyncerStatus
	// Halted tells that the syncer stopped itself, and Paused that it waits for disk space.
	Halted, Paused, FailingOver bool
	Retention                   types.Retention
	Holds                       []types.Hold
	Jobs                        []types.Job
	Subscriptions               []types.Subscription
	Instances                   []types.Instance
	Policy                      *types.Policy // nil if it came too late
	LastAutomaticFailover       time.Time
}

func (c *Cluster) write(out series) {
	c.writeSource(out)
	c.writeFailover(out)
	c.writeRetention(out)
	if archive := c.Retention.Archive; archive != nil {
		out.gauge("archive_pending_files", float64(archive.PendingFiles), "The closed files that are not archived yet.")
		out.flag("archive_failing", archive.LastError != "", "Whether the latest upload failed.")
	}
	for _, hold := range c.Holds {
		writeHold(out.with(prometheus.Labels{"name": hold.Name}), hold)
	}
	for _, job := range c.Jobs {
		writeJob(out.with(prometheus.Labels{"name": job.Name}), job)
	}
	for _, subscription := range c.Subscriptions {
		writeSubscription(out.with(prometheus.Labels{"name": subscription.Name}), subscription)
	}
}

func (c *Cluster) writeSource(out series) {
	out.flag("source_running", c.Source.Status == types.StatusRunning, "Whether the syncer is meant to follow a source.")
	out.flag("source_connected", c.Source.Connected, "Whether the syncer is connected to the source.")
	out.flag("source_halted", c.Halted, "Whether the syncer has refused the source, and waits for an operator.")
	out.flag("source_paused", c.Paused, "Whether ingest waits for disk space.")
	out.flag("source_semi_sync", c.Source.SemiSync, "Whether semi-sync is asked for.")
	out.flag("source_lossless", c.Source.Lossless, "Whether the source really waits for the quorum.")
	out.flag("failover_running", c.FailingOver, "Whether a failover is under way.")
	if c.Source.LagSeconds != nil {
		out.gauge("source_lag_seconds", *c.Source.LagSeconds, "How far the cluster is behind the source.")
	}
}

func (c *Cluster) writeRetention(out series) {
	r := c.Retention
	out.gauge("retention_held_bytes", float64(r.HeldBytes), "The size of the binlog files on disk.")
	out.gauge("retention_files", float64(r.Files), "The binlog files on disk.")
	out.gauge("retention_size_bytes", float64(r.RetainSize), "The setting retain_size; 0 for no limit.")
	out.gauge("retention_age_seconds", time.Duration(r.RetainAge).Seconds(), "The setting retain_age; 0 for no limit.")
	out.gauge("retention_hard_cap_bytes", float64(r.HardCap), "The size past which history goes although it is needed; 0 for no limit.")
	if !r.OldestCommitAt.IsZero() {
		out.gauge("retention_oldest_timestamp_seconds", float64(r.OldestCommitAt.Unix()), "When the oldest transaction on disk committed.")
	}
}

func writeHold(out series, hold types.Hold) {
	out.gauge("hold_bytes", float64(hold.Bytes), "The size of the files on disk that the hold needs.")
	out.gauge("hold_moved_timestamp_seconds", float64(hold.MovedAt.Unix()), "When the hold last moved.")
	out.flag("hold_broken", hold.Missing != "", "Whether the hold needs history that the cluster cannot serve.")
}

// Jobs are labelled "name", because Prometheus keeps "job" for its own scrape jobs.
func writeJob(out series, job types.Job) {
	for _, state := range []string{types.JobPending, types.JobRunning, types.JobPaused, types.JobFailed, types.JobDone} {
		out.with(prometheus.Labels{"name": job.Name, "state": state}).flag("job_state", job.State == state, "1 for the state that the job is in.")
	}
	out.flag("job_erring", job.LastError != "", "Whether the job reports an error, which it may be retrying.")
	out.flag("job_giving_way", job.GivingWay != "", "Whether the job waits for a busy source or a lagging replica.")
	if job.LagSeconds != nil {
		out.gauge("job_lag_seconds", *job.LagSeconds, "How far the job's targets are behind.")
	}
	if job.StreamLagSeconds != nil {
		out.gauge("job_stream_lag_seconds", *job.StreamLagSeconds, "How far the job's tables are behind, without those that are being resynced.")
	}
	out.gauge("job_resyncing_tables", float64(job.ResyncingTables), "The tables that the job is copying again, or that wait for that.")
	var copied, estimate int64
	for _, table := range job.Tables {
		copied += table.Rows
		if table.Done {
			estimate += table.Rows
		} else {
			estimate += max(table.Rows, table.Estimate)
		}
	}
	out.gauge("job_copied_rows", float64(copied), "The rows that the job's copy has done.")
	out.gauge("job_estimated_rows", float64(estimate), "The rows that the job's copy is expected to have in all.")
	counters := job.Counters
	out.counter("job_rows_read_total", counters.RowsRead, "The rows that the job's copy has read.")
	out.counter("job_rows_written_total", counters.RowsWritten, "The rows that the job's copy has written.")
	out.counter("job_rows_rejected_total", counters.RowsRejected, "The rows that the job has rejected.")
	out.counter("job_rows_missing_total", counters.RowsMissing, "The changes whose row the target lacked.")
	out.counter("job_changes_applied_total", counters.ChangesApplied, "The row changes that the job has applied.")
	out.counter("job_changes_merged_total", counters.ChangesMerged, "The row changes that the job has merged into others.")
	out.counter("job_conflicts_total", counters.Conflicts, "The conflicts that the job has met.")
	out.counter("job_bytes_total", counters.Bytes, "The bytes that the job has moved.")
	out.counter("job_resyncs_total", counters.ResyncsBegun, "The resyncs of tables that the job has begun.")
	out.counter("job_resyncs_done_total", counters.ResyncsDone, "The resyncs of tables that the job has completed.")
	out.counter("job_restarts_total", counters.Restarts, "The times that the job crashed on its present member.")
}

func writeSubscription(out series, s types.Subscription) {
	out.flag("subscription_consumed", s.Consumer != "", "Whether a consumer has the lease.")
	out.flag("subscription_failed", s.State == types.SubscriptionFailed, "Whether the subscription has failed.")
	out.flag("subscription_waiting", s.State == types.SubscriptionWaiting, "Whether the subscription waits for memory.")
	if s.LagSeconds != nil {
		out.gauge("subscription_lag_seconds", *s.LagSeconds, "The age of the oldest transaction after the subscription's cursor.")
	}
	out.gauge("subscription_unacked_messages", float64(s.UnackedMessages), "The messages that await their acknowledgement.")
	out.gauge("subscription_outstanding_batches", float64(s.OutstandingBatches), "The batches that await their acknowledgement.")
}
