// Package message turns rows, changes and DDL into the JSON messages of Canal,
// Debezium and Maxwell, and is the endpoint.Writer of every target that takes
// them. Such a target only implements Sink.
package message

import (
	"context"

	"binraft/applier/model"
)

// Kind says what a message concerns.
type Kind uint8

// The kinds of message.
const (
	// Row is a copied row or a change.
	Row Kind = iota
	// Tombstone follows a delete in Debezium's format on a partitioned target. It has no Value.
	Tombstone
	// WholeTable is a truncate, or the start or end of a copy.
	WholeTable
	// Definition is DDL. Its Table may be only a schema.
	Definition
)

// Message is one message. Its slices are valid only during the Send that passes it.
type Message struct {
	Kind  Kind
	Table model.Name
	// Former is the old name of a table that a Definition renames.
	Former model.Name
	// ID is ASCII that needs no quoting. A consumer may drop a message whose ID it has seen.
	ID []byte
	// Value is a JSON object without line breaks. It holds ID as message_id.
	Value []byte

	// The rest is set only for a partitioned target.

	Key []byte
	// Keyless means that Key does not identify a row, so order can only be kept for the whole table.
	Keyless bool
	// OldKey or NewKey is the key of the other half of an update that changed the key.
	OldKey, NewKey []byte
	// Cancels, for the delete of a Retraction, is the partition that has the row's last message.
	Cancels *int32
}

// Sink delivers messages to a target. Its calls never overlap.
type Sink interface {
	// Send delivers messages in order. They add up to about BatchBytes at most, plus the last one.
	Send(ctx context.Context, messages []Message) error
	// Confirm returns once the target durably has all that was sent.
	Confirm(ctx context.Context) error
	Close()
}

// BatchBytes is how much a Writer encodes before it calls Send.
const BatchBytes = 512 << 10
