package types

// States of a job that the cluster runs.
const (
	// JobPending is a job that should run and does not yet. LastError may say why.
	JobPending = "pending"
	JobRunning = "running"
	JobPaused  = "paused"
	// JobFailed stays until the job is resumed or submitted again.
	JobFailed = "failed"
	JobDone   = "done"
)

// Job is the status of a job that the cluster runs. It holds no secret.
type Job struct {
	Name  string `json:"name"`
	State string `json:"state"`
	// Member runs the job, or ran it last.
	Member string `json:"member"`
	// Members are those that may run it. Empty means all.
	Members []string `json:"members"`
	Sources []string `json:"sources"`
	Targets []string `json:"targets"`
	JobProgress
}

// JobProgress is what a job's process reports.
type JobProgress struct {
	Phase           string `json:"phase"`
	ExecutedGTIDSet string `json:"executed_gtid_set"`
	// LagSeconds and CopyPercent are nil when unknown.
	LagSeconds       *float64 `json:"lag_seconds"`
	CopyPercent      *float64 `json:"copy_percent"`
	RowsPerSecond    float64  `json:"rows_per_second"`
	ChangesPerSecond float64  `json:"changes_per_second"`
	LastError        string   `json:"last_error"`
	// GivingWay says why the job waits for a busy source or a lagging replica, or is empty.
	GivingWay string      `json:"giving_way"`
	Counters  JobCounters `json:"counters"`
	Tables    []JobTable  `json:"tables"`
	// ResyncingTables counts the tables that are being copied again, or wait for that, and Resyncs has the first of them.
	// LagSeconds counts their age, and StreamLagSeconds does not.
	ResyncingTables  int         `json:"resyncing_tables"`
	Resyncs          []JobResync `json:"resyncs"`
	StreamLagSeconds *float64    `json:"stream_lag_seconds"`
	// ResyncAnswers are those to the latest requests for a resync.
	ResyncAnswers []ResyncAnswer `json:"resync_answers"`
}

// JobCounters are a job's totals. The rows of the copy count from its start, Restarts from when the job
// was placed on its member, and the others from the start of its present process.
type JobCounters struct {
	RowsRead       int64 `json:"rows_read"`
	RowsWritten    int64 `json:"rows_written"`
	RowsRejected   int64 `json:"rows_rejected"`
	RowsMissing    int64 `json:"rows_missing"`
	ChangesApplied int64 `json:"changes_applied"`
	ChangesMerged  int64 `json:"changes_merged"`
	Conflicts      int64 `json:"conflicts"`
	Bytes          int64 `json:"bytes"`
	Restarts       int64 `json:"restarts"`
	ResyncsBegun   int64 `json:"resyncs_begun"`
	ResyncsDone    int64 `json:"resyncs_done"`
}

// JobTable is how far the copy of a table has come.
type JobTable struct {
	Name     string `json:"name"`
	Rows     int64  `json:"rows"`
	Estimate int64  `json:"estimate"`
	Done     bool   `json:"done"`
}
