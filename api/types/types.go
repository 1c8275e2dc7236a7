// Package types holds the requests, replies and errors of the REST API, and the rules for the names
// in them. The routes, their backends and the client share it, so it imports no server package.
package types

// Success is the message of every reply that is not an error.
const Success = "success"

// Reply is the body of every JSON reply but the probes'. An error has only a message.
type Reply[T any] struct {
	Message string `json:"message"`
	Data    T      `json:"data,omitempty"`
}

// RoutineHeader marks a call in which a member moves a job's hold. Those are too many to log.
const RoutineHeader = "Binraft-Routine"

// Override applies an optional field of a request to its setting. Nil leaves the setting as it was.
func Override[T any](setting, given *T) {
	if given != nil {
		*setting = *given
	}
}
