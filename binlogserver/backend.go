package binlogserver

import (
	"errors"
	"fmt"
	"os"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/binlogserver/query"
	"binraft/internal/channel/history"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/gtid"
)

// backend gives one session's SQL its view of the member.
type backend struct{ session *session }

func (b backend) history() history.History { return b.session.server.config.History }
func (b backend) state() *state.State      { return b.history().State }

func (b backend) Server() query.Server {
	member := b.session.server
	settings := b.state().Settings()
	tail, _ := b.state().Tail()
	current, held := b.state().File(tail.File)
	server := query.Server{
		ID: settings.Identity.ServerID, UUID: settings.Identity.UUID, Version: member.Version(), Checksum: !held || current.Format().Checksum(),
		MaxPacket: maxCommandBytes, MaxConnections: member.config.MaxConnections, Started: member.started, SourceVariables: settings.Seen.Variables,
	}
	server.Hostname, _ = os.Hostname()
	server.Port = b.session.arrival.Port
	return server
}

func (b backend) Purged() (gtid.Set, error) { return b.history().Unserved(b.session.ctx) }

func (b backend) Position() (query.Position, error) {
	progress := b.state().Progress()
	position := query.Position{Offset: progress.Offset, Executed: progress.Executed}
	if progress.File > 0 {
		position.File = binlog.FileName(progress.File)
	}
	return position, nil
}

// Files fails with the archive: a tool would take a shorter list to mean that its position is gone.
func (b backend) Files() ([]query.File, error) {
	var files []query.File
	archived, err := b.history().Archived(b.session.ctx)
	for _, file := range archived {
		files = append(files, query.File{Name: binlog.FileName(file.Number), Size: file.Size})
	}
	for _, file := range b.state().Files() {
		files = append(files, query.File{Name: file.Name(), Size: file.Size})
	}
	return files, err
}

func (b backend) Events(name string, from uint64, visit func(query.Event) bool) error {
	if name == "" {
		files, err := b.Files()
		if err != nil || len(files) == 0 {
			return err
		}
		name = files[0].Name
	}
	number, _ := binlog.FileNumber(name)
	file, err := b.history().File(b.session.ctx, number)
	if err == nil {
		err = b.history().CheckOffset(b.session.ctx, file, max(from, binlog.FirstOffset))
	}
	if err == nil {
		err = b.history().Events(b.session.ctx, file, from, func(offset uint64, event binlog.Event) bool {
			return visit(query.Event{File: name, Offset: offset, End: offset + uint64(event.Size()), Checksum: file.Format().Checksum(), Data: event})
		})
	}
	switch {
	case errors.Is(err, state.ErrPurged):
		return mysql.NewDefaultError(mysql.ER_ERROR_WHEN_EXECUTING_COMMAND, "SHOW BINLOG EVENTS", "Could not find target log")
	case errors.Is(err, history.ErrNoEvent):
		return mysql.NewDefaultError(mysql.ER_ERROR_WHEN_EXECUTING_COMMAND, "SHOW BINLOG EVENTS", "Wrong offset: "+err.Error())
	}
	return err
}

func (b backend) Replicas() []query.Replica {
	var replicas []query.Replica
	for _, client := range b.session.server.Clients() {
		if client.Registered {
			replicas = append(replicas, query.Replica{ServerID: client.ServerID, Host: client.Host, Port: int(client.Port), UUID: client.UUID})
		}
	}
	return replicas
}

func (b backend) Processes() []query.Process {
	var processes []query.Process
	for _, client := range b.session.server.Clients() {
		process := query.Process{ID: client.ID, User: client.User, Host: client.RemoteAddr, Command: "Sleep", Since: client.Connected}
		if client.Dumping {
			process.Command, process.State = "Binlog Dump", fmt.Sprintf("Has sent up to %s:%d", binlog.FileName(client.File), client.Offset)
		} else if client.ID == b.session.arrival.ID {
			process.Command, process.State = "Query", "executing"
		}
		processes = append(processes, process)
	}
	return processes
}

func (b backend) Kill(id uint32, queryOnly bool) error {
	for _, other := range b.session.server.allSessions() {
		client := other.describe()
		if client.ID != id || id == 0 {
			continue
		}
		if client.User != b.session.conn.GetUser() {
			return mysql.NewError(mysql.ER_KILL_DENIED_ERROR, fmt.Sprintf("You are not owner of thread %d", id))
		}
		// A dump is the only statement that lasts.
		if !queryOnly || client.Dumping {
			other.drop()
		}
		return nil
	}
	return mysql.NewError(mysql.ER_NO_SUCH_THREAD, fmt.Sprintf("Unknown thread id: %d", id))
}
