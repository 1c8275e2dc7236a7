package node

import (
	"context"
	"errors"
	"io"
	"net/http"

	"binraft/api/types"
	"binraft/internal/channel/history"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
)

// Locate finds a point in the history, on this member's disk or in the archive.
func (m *member) Locate(ctx context.Context, point types.Point) (types.Location, error) {
	unsynced := m.Sync(ctx)
	at, err := m.locate(ctx, point)
	if unsynced != nil && (err == nil && at.GTID.IsZero() || types.StatusOf(err) == http.StatusNotFound) {
		return types.Location{}, types.Unavailable("%s is past what this member holds, and the cluster may hold more: %v", point, unsynced)
	}
	if err != nil {
		return types.Location{}, err
	}
	return types.Location{File: binlog.FileName(at.File), Position: at.Offset, GTID: at.GTID.String(), Time: at.Time, GTIDSet: at.Before.String()}, nil
}

func (m *member) locate(ctx context.Context, point types.Point) (at history.Location, err error) {
	switch {
	case !point.GTID.IsZero():
		at, err = m.history.Transaction(ctx, point.GTID)
	case !point.Time.IsZero():
		at, err = m.history.FirstSince(ctx, point.Time)
	case point.After != nil:
		at, err = m.history.FirstOutside(ctx, *point.After)
	default:
		var file state.Indexed
		if file, err = m.file(ctx, point.File); err == nil {
			at, err = m.history.Boundary(ctx, file, point.Position)
		}
	}
	return at, m.explain(ctx, point.String(), err)
}

func (m *member) file(ctx context.Context, name string) (state.Indexed, error) {
	number, valid := binlog.FileNumber(name)
	if _, open := m.state.Range(); !valid || number > open {
		return state.Indexed{}, types.NotFound("the cluster has no file named %.80q; `binraft binlog list` shows them", name)
	}
	return m.history.File(ctx, number)
}

// explain gives an error of reading the history its HTTP status.
func (m *member) explain(ctx context.Context, sought string, err error) error {
	switch _, open := m.state.Range(); {
	case err == nil || types.StatusOf(err) != 0:
		return err
	case open == 0:
		return types.NotFound("the cluster holds no binlog yet")
	case errors.Is(err, history.ErrNotYet):
		return types.NotFound("the cluster has no transaction %s", sought)
	case errors.As(err, new(*history.NotHeldError)):
		return types.Errorf(http.StatusGone, "%s lies in history that is not held: %v", sought, err)
	case errors.Is(err, state.ErrPurged):
		unserved, _ := m.history.Unserved(ctx)
		return types.Errorf(http.StatusGone, "%s lies in history that is neither held nor archived: %s", sought, unserved)
	case errors.Is(err, history.ErrNoEvent):
		return types.Invalid("no transaction starts at %s; `binraft binlog locate` gives positions", sought)
	default:
		return types.BadGateway("%v", err)
	}
}

// PlanExport lists the parts of files that hold exactly a range. A nil end is open.
func (m *member) PlanExport(ctx context.Context, from, before *types.Point) (types.Export, error) {
	unsynced := m.Sync(ctx) // an export is most needed when the quorum is lost
	if from == nil {
		oldest, err := m.history.Oldest(ctx)
		if err != nil {
			return types.Export{}, m.explain(ctx, "the start", err)
		}
		from = &types.Point{File: oldest.Name()}
	}
	if before == nil {
		before = &types.Point{After: new(m.state.Progress().Executed)}
	}
	start, err := m.locate(ctx, *from)
	if err != nil {
		return types.Export{}, err
	}
	end, err := m.locate(ctx, *before)
	if err != nil {
		return types.Export{}, err
	}
	plan := types.Export{PreviousGTIDSet: start.Before.String(), GTIDSet: end.Before.Subtract(start.Before).String()}
	if plan.GTIDSet == "" {
		return plan, types.Invalid("the range holds no transaction: it starts at %s:%d and ends at %s:%d", binlog.FileName(start.File), start.Offset, binlog.FileName(end.File), end.Offset)
	}
	// A position is the one end that says the same whatever the other members hold.
	if unsynced != nil && end.GTID.IsZero() && before.File == "" {
		return plan, types.Unavailable("the range reaches the end of what this member holds, and the cluster may hold more: %v. Ask another member, or take what this one has with --before %s:%d",
			unsynced, binlog.FileName(end.File), end.Offset)
	}
	if plan.Files, err = m.exportFiles(ctx, start, end); err != nil {
		return plan, err
	}
	return plan, m.checkOneHistory(ctx, start, end)
}

// checkOneHistory refuses a range that mixes transactions which a failover left behind with others.
// Its replay would give rows that the present source never had.
func (m *member) checkOneHistory(ctx context.Context, start, end history.Location) error {
	settings := m.state.Settings()
	all := end.Before.Subtract(start.Before)
	lost := all.Intersect(settings.Syncer.AcceptMissing)
	if lost.Empty() || lost.Equal(all) {
		return nil
	}
	first, err := m.locate(ctx, types.Point{After: new(end.Before.Subtract(lost))})
	if err != nil {
		return err
	}
	next, err := m.locate(ctx, types.Point{After: new(first.Before.Union(lost))})
	if err != nil {
		return err
	}
	return types.Conflict("the range holds %s, which the present source lacks. Export it in parts, and replay those that you want: "+
		"up to them with --before %s, they themselves with --from %[2]s --before %[3]s, and what follows with --from %[3]s",
		lost, first.GTID, types.Point{File: binlog.FileName(next.File), Position: next.Offset})
}

func (m *member) exportFiles(ctx context.Context, start, end history.Location) (parts []types.ExportFile, err error) {
	for number := start.File; number <= end.File; number++ {
		file, err := m.history.File(ctx, number)
		if err != nil {
			return nil, m.explain(ctx, binlog.FileName(number), err)
		}
		part, excerpt := types.ExportFile{Name: file.Name(), From: file.Start().Offset, To: file.Size}, history.Whole(file)
		if number == start.File {
			part.From, excerpt = start.Offset, excerpt.From(start.Offset, start.Before)
		} else if !file.Skipped.Empty() {
			return nil, types.Conflict("the range has a gap before %s: the cluster never held %s", file.Name(), file.Skipped)
		}
		if number == end.File {
			part.To = end.Offset
		}
		part.Size = excerpt.To(part.To).Size()
		parts = append(parts, part)
	}
	return parts, nil
}

// OpenFile returns a standard binlog file with the transactions between two offsets, where 0 is the file's own end.
func (m *member) OpenFile(ctx context.Context, name string, from, to uint64) (size int64, write func(io.Writer) error, err error) {
	file, err := m.file(ctx, name)
	if err != nil {
		return 0, nil, m.explain(ctx, name, err)
	}
	start, err := m.locate(ctx, types.Point{File: name, Position: from})
	if err != nil {
		return 0, nil, err
	}
	if to == 0 {
		to = file.Size
	} else if to != file.Size {
		if _, err := m.locate(ctx, types.Point{File: name, Position: to}); err != nil {
			return 0, nil, err
		}
	}
	if to < start.Offset || to > file.Size {
		return 0, nil, types.Invalid("%s has no range from %d to %d", name, start.Offset, to)
	}
	excerpt := history.Whole(file).From(start.Offset, start.Before).To(to)
	return excerpt.Size(), func(w io.Writer) error { return m.history.Write(ctx, excerpt, w) }, nil
}
