package subscription

import (
	"time"

	"binraft/api/types"
	"binraft/internal/mysql/gtid"
)

// A subscription's process is run by package child, with reports and checkpoints on its pipes. A consumer's calls
// reach it over HTTP on loopback, so that each batch has a connection of its own to be streamed over.

const (
	takePath, ackPath, rollbackPath = "/take", "/ack", "/rollback"
	// reportHeader has the report as of the reply, as JSON in base64.
	reportHeader = "Binraft-Report"
	// secretHeader has child.Task.Secret.
	secretHeader = "Binraft-Secret"
)

// task is the File of a process's child.Task.
type task struct {
	Request types.SubscriptionRequest
	delivery
}

// call is the body of a request to the process.
type call struct {
	BatchID int64
	Size    int
	Wait    time.Duration
	// Canal marks a take of entries, which follow the batch BatchID. With a rollback, it tells that their consumer has left.
	Canal bool
}

// report is what a process tells of itself. It comes over the pipe and with each HTTP reply, and the higher Number is the newer.
type report struct {
	Number int64
	// Addr is where the process takes calls.
	Addr string
	// Ended tells that the pipeline has ended, and Failure with what error, if any. The mailbox can still be drained.
	Ended          bool
	Acked, Unacked int64
	Batches        int
	Failure        string `json:",omitempty"`
	pipeline
}

// pipeline is the part of a report that comes only over the pipe.
type pipeline struct {
	Phase, LastError string `json:",omitempty"`
	// Delivered is the position up to which all messages are acknowledged, if that is known.
	Delivered *gtid.Set `json:",omitempty"`
}
