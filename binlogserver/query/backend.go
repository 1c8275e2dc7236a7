package query

import (
	"time"

	"github.com/google/uuid"

	"binraft/internal/mysql/gtid"
)

// Backend is the member as one connection sees it. An error that is a
// *mysql.MyError reaches the client unchanged.
type Backend interface {
	Server() Server
	Position() (Position, error)
	// Purged is the history that the member cannot serve.
	Purged() (gtid.Set, error)
	Files() ([]File, error)
	// Events visits the events of one file, starting at the offset from, until
	// visit returns false. The file "" is the first. visit keeps no Event.Data.
	Events(file string, from uint64, visit func(Event) bool) error
	Replicas() []Replica
	Processes() []Process
	// Kill ends a connection, or only its statement, if this client may.
	Kill(id uint32, queryOnly bool) error
	// Call runs a procedure of the schema binraft, whose name is in lower case, and returns its one row, if any.
	Call(name string, arguments []string) ([]Cell, error)
}

// Cell is a value of a procedure's row.
type Cell struct{ Column, Text string }

// SnapshotBackend is the Backend of a client that reads tables on the source.
type SnapshotBackend interface {
	Backend
	// SnapshotPosition stands in for Position.
	SnapshotPosition() (Position, error)
}

// Server describes the MySQL server that the cluster presents.
type Server struct {
	ID             uint32
	UUID           uuid.UUID
	Version        string
	Hostname       string
	Port           int
	Checksum       bool // events end in a CRC32
	MaxPacket      int
	MaxConnections int
	Started        time.Time
	// SourceVariables are the source's settings, by lower-case name. They override
	// the defaults, but not what describes the member: identity, log and limits.
	SourceVariables map[string]string
}

// Position is the end of the log that the member serves.
type Position struct {
	File     string // "" when there is no log yet
	Offset   uint64
	Executed gtid.Set
}

// File is one binlog file.
type File struct {
	Name string
	Size uint64
}

// Event is one binlog event and its place.
type Event struct {
	File        string
	Offset, End uint64
	Checksum    bool   // the whole event ends in a CRC32
	Data        []byte // from the 19-byte header on; only the start of a large event
}

// Replica is a client that has registered as a replica.
type Replica struct {
	ServerID uint32
	Host     string
	Port     int
	UUID     string
}

// Process is one client connection.
type Process struct {
	ID                         uint32
	User, Host, Command, State string
	Since                      time.Time
}

// Client is who a session answers.
type Client struct {
	ID         uint32
	User, Host string
	TLSCipher  string // "" without TLS
	TLSVersion string // in MySQL's words, such as "TLSv1.3"
}
