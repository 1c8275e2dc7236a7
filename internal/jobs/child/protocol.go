// Package child runs one job or subscription in a child process of a member, so that its crash or its memory
// cannot stop the log. Parent is the member's side, and Main the child's.
// They exchange JSON over the child's standard input and output, so no secret is in its arguments or environment.
package child

import (
	"encoding/json"
	"errors"

	"binraft/api/types"
	"binraft/applier/endpoint"
)

// Task tells a child what to run. It is the first message on its standard input.
type Task struct {
	// Kind is "job" or "subscription": the command whose subcommand Command does the work.
	Kind string
	Name string
	File json.RawMessage
	// Secret keeps other users of the machine from the port of a subscription's process.
	Secret string
	// Dir is the only place for the job's files. Without one it can have none.
	Dir string
	// Binlogs are the member's private ports, one for each source of a job without source.binlog.
	Binlogs     []endpoint.URL
	MemoryLimit int64
	// MemoryAdvice is the fix for a child that passes its limit.
	MemoryAdvice string
	// Reset has the child forget the job's checkpoint, and not run it.
	Reset bool
	// NeverRan tells that the job never passed its checks, so a checkpoint under its name may be another job's.
	NeverRan bool
	// Resync has the child store a request to copy these tables again, and not run the job. It reports a ResyncReport.
	Resync []string
	// The rest is set by Parent.Run. TempDir is the member's, for transactions that are too large for memory.
	Nice    int
	TempDir string
}

// Values of Call.Op. All but Confirm concern a checkpoint that the cluster keeps.
const (
	// Confirm succeeds only if the job was assigned to this child at some time after the call began.
	Confirm = "confirm"
	Claim   = "claim"
	Load    = "load"
	Save    = "save"
	// These two are the calls of endpoint.RequestSlot.
	ReadRequests = "read requests"
	SwapRequests = "swap requests"
)

// Call is what a child asks of its member.
type Call struct {
	ID        int64
	Op        string
	Epoch     int64
	Documents map[string][]byte
	// Was and Next are the arguments of SwapRequests.
	Was, Next []byte `json:",omitempty"`
}

// Answer is the member's reply to the call with its ID.
type Answer struct {
	ID        int64
	Epoch     int64
	Documents map[string][]byte
	Requests  []byte `json:",omitempty"`
	Swapped   bool   `json:",omitempty"`
	Failure   *Failure
}

// message is what a child writes. One field is set.
type message struct {
	Progress *types.JobProgress `json:",omitempty"`
	Report   json.RawMessage    `json:",omitempty"`
	Memory   int64              `json:",omitempty"`
	Call     *Call              `json:",omitempty"`
	End      *result            `json:",omitempty"`
}

type result struct{ Failure *Failure }

// Failure is an error on its way between processes.
type Failure struct {
	Message              string
	Retryable, TakenOver bool
}

// FailureOf returns nil for nil.
func FailureOf(err error) *Failure {
	if err == nil {
		return nil
	}
	return &Failure{Message: err.Error(), Retryable: endpoint.IsRetryable(err), TakenOver: errors.Is(err, endpoint.ErrTakenOver)}
}

// Err undoes FailureOf.
func (f *Failure) Err() error {
	switch {
	case f == nil:
		return nil
	case f.TakenOver:
		return endpoint.ErrTakenOver
	case f.Retryable:
		return endpoint.Retryable(errors.New(f.Message))
	}
	return errors.New(f.Message)
}
