package binlogserver

import (
	"context"
	"errors"
	"fmt"
	"path"
	"time"

	"binraft/internal/channel/history"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
)

// syncTimeout bounds the question to the leader whether a position exists.
const syncTimeout = 10 * time.Second

// findStart returns the first file to send, and where to begin reading it.
func (d *dump) findStart() (file state.Indexed, from state.Position, err error) {
	if d.request.file == "" {
		err = d.awaitFirstFile()
	}
	if err == nil && d.request.byGTID && d.request.file == "" {
		file, from, err = d.startBySet()
	} else if err == nil {
		file, from, err = d.startByOffset()
	}
	if err != nil {
		return file, from, err
	}
	// Even a rotate event would make a replica count this connection as good, and stay.
	if progress := d.history.State.Progress(); d.session.server.cutOff() && !d.request.nonBlocking() {
		if d.request.byGTID && d.request.have.ContainsSet(progress.Executed) || from.File == progress.File && d.startAt == progress.Offset {
			return file, from, errCutOff
		}
	}
	if !d.request.nonBlocking() {
		err = d.history.CheckBlock(d.session.ctx, file, from)
	}
	return file, from, err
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

func (d *dump) startBySet() (file state.Indexed, from state.Position, err error) {
	settings := d.history.State.Settings()
	if own := d.request.have.OfUUID(settings.Identity.UUID); !own.Empty() {
		return file, from, fatal("Replica has more GTIDs than the source has, using the source's SERVER_UUID: '%s'. The cluster makes no transactions of its own", own)
	}
	if err := d.checkDivergence(); err != nil {
		return file, from, err
	}
	file, err = d.history.FileAfter(d.session.ctx, d.request.have)
	return file, file.NearFirstOutside(d.request.have), err
}

func (d *dump) startByOffset() (file state.Indexed, from state.Position, err error) {
	number, named := binlog.FileNumber(path.Base(d.request.file))
	if d.request.file == "" {
		if file, err = d.history.Oldest(d.session.ctx); err != nil {
			return file, from, err
		}
		number = file.Number
	} else if !named {
		return file, from, unknownFile(d.request.file)
	}
	d.file, d.startAt = number, d.request.offset
	if err = d.awaitPosition(); err == nil {
		file, err = d.history.File(d.session.ctx, number)
	}
	if err == nil {
		err = d.history.CheckOffset(d.session.ctx, file, d.startAt)
	}
	if errors.Is(err, history.ErrNoEvent) {
		err = fatal("Client requested source to start replication from an impossible position: no event of %s starts at %d", file.Name(), d.startAt)
	}
	return file, file.NearOffset(d.startAt), err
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
	err := d.sync()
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
	// A member that is replaying the log after a snapshot may not know of the archive yet.
	before := d.history.State.Settings()
	_ = d.sync()
	if now := d.history.State.Settings(); now.Archive.URL != before.Archive.URL {
		return errors.New("the archive has only just become known; the client will connect again")
	}
	unserved, err := d.history.Unserved(d.session.ctx)
	switch missing := unserved.Subtract(d.request.have); {
	case err != nil:
		return err
	case !d.request.byGTID || d.request.file != "":
		return fatal("Could not find first log file name in binary log index file: %s is purged, with the transactions '%s'", binlog.FileName(d.file), unserved)
	case missing.Empty():
		return errors.New("the file was purged under a client that needs nothing more from it; it will connect again")
	default:
		return fatal("Cannot replicate because the cluster or its source purged required binary logs; start from a backup that has them. The missing transactions are '%s'", missing)
	}
}

func (d *dump) sync() error {
	ctx, cancel := context.WithTimeout(d.session.ctx, syncTimeout)
	defer cancel()
	return d.session.server.config.Cluster.Sync(ctx)
}
