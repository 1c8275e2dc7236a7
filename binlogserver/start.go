package binlogserver

import (
	"context"
	"errors"
	"fmt"
	"path"
	"time"

	"binraft/internal/binlog"
	"binraft/internal/history"
	"binraft/internal/state"
)

// syncTimeout bounds the question to the leader whether a position exists.
const syncTimeout = 10 * time.Second

// findStart returns the first file to send, and where to begin reading it.
func (d *dump) findStart() (state.File, state.Position, error) {
	var from state.Position
	var err error
	if d.request.file == "" {
		err = d.awaitFirstFile()
	}
	if err == nil && d.request.byGTID && d.request.file == "" {
		from, err = d.startBySet()
	} else if err == nil {
		from, err = d.startByOffset()
	}
	if err != nil {
		return state.File{}, from, err
	}
	file, held := d.history.State.File(from.File)
	if !held {
		return file, from, state.ErrPurged
	}
	// Even a rotate event would make a replica count this connection as good, and stay.
	if progress := d.history.State.Progress(); d.session.server.cutOff() && !d.request.nonBlocking() {
		if d.request.byGTID && d.request.have.ContainsSet(progress.Executed) || from.File == progress.File && d.startAt == progress.Offset {
			return file, from, errCutOff
		}
	}
	return file, from, nil
}

// awaitFirstFile keeps a client connected while the cluster has never had a source.
func (d *dump) awaitFirstFile() error {
	for {
		tail, advanced := d.history.State.Tail()
		if tail.File > 0 {
			return nil
		}
		if d.file == 0 {
			d.file, d.offset = 1, binlog.FirstOffset
			if err := d.emit(d.builder.FakeRotate(binlog.FileName(d.file), d.offset)); err != nil {
				return err
			}
		}
		if err := d.idle(advanced); err != nil {
			return err
		}
	}
}

func (d *dump) startBySet() (state.Position, error) {
	settings, _ := d.history.State.Settings()
	if own := d.request.have.OfUUID(settings.Identity.UUID); !own.Empty() {
		return state.Position{}, fatal("Replica has more GTIDs than the source has, using the source's SERVER_UUID: '%s'. The cluster makes no transactions of its own", own)
	}
	from, held := d.history.State.NearFirstOutside(d.request.have)
	if !held {
		return from, state.ErrPurged
	}
	return from, nil
}

func (d *dump) startByOffset() (state.Position, error) {
	number, named := binlog.FileNumber(path.Base(d.request.file))
	if d.request.file == "" {
		if files := d.history.State.Files(); len(files) > 0 {
			number, named = files[0].Number, true
		}
	}
	if !named {
		return state.Position{}, unknownFile(d.request.file)
	}
	d.file, d.startAt = number, d.request.offset
	if err := d.awaitPosition(); err != nil {
		return state.Position{}, err
	}
	from, err := d.history.Seek(number, d.startAt)
	if errors.Is(err, history.ErrNoEvent) {
		return from, fatal("Client requested source to start replication from an impossible position: no event of %s starts at %d", binlog.FileName(number), d.startAt)
	}
	return from, err
}

// awaitPosition tells a position that this member has yet to get from one that does not exist.
func (d *dump) awaitPosition() error {
	beyond := func() bool {
		tail, _ := d.history.State.Tail()
		return d.file > tail.File || d.file == tail.File && d.startAt > tail.Offset
	}
	if !beyond() {
		return nil
	}
	ctx, cancel := context.WithTimeout(d.session.ctx, syncTimeout)
	defer cancel()
	err := d.session.server.config.Cluster.Sync(ctx)
	if tail, _ := d.history.State.Tail(); err != nil && beyond() {
		return fmt.Errorf("the client is ahead of this member, which cannot catch up now: %w", err)
	} else if d.file > tail.File {
		return unknownFile(d.request.file)
	}
	return nil
}

func unknownFile(name string) error {
	return fatal("Could not find first log file name in binary log index file: the cluster has no %.100q; SHOW BINARY LOGS lists its files", name)
}

// purged names what the client needs and the member no longer holds.
func (d *dump) purged() error {
	if missing := d.history.State.Progress().Purged.Subtract(d.request.have); d.request.byGTID && d.request.file == "" {
		if missing.Empty() {
			return errors.New("the file was purged under a client that needs nothing more from it; it will connect again")
		}
		return fatal("Cannot replicate because the cluster purged required binary logs. The missing transactions are '%s'", missing)
	}
	return fatal("Could not find first log file name in binary log index file: %s is purged, with the transactions '%s'",
		binlog.FileName(d.file), d.history.State.Progress().Purged)
}
