package history

import (
	"context"
	"errors"
	"io"
	"iter"
	"net/http"
	"slices"

	"binraft/api/types"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
)

// Exporter serves the REST calls that find a point in the history and download a range of it.
type Exporter struct {
	History History
	// AwaitCommitted waits until this member has applied what the leader has committed.
	AwaitCommitted func(context.Context) error
}

// ArchivedFiles lists files that only the archive has.
func (e Exporter) ArchivedFiles(ctx context.Context, page types.FilePage) (iter.Seq[types.BinlogFile], error) {
	archived, err := e.History.Archived(ctx)
	if err != nil {
		return nil, types.BadGateway("%v", err)
	}
	from, to := page.Range(len(archived), func(i int) uint64 { return archived[i].Number })
	var listed []types.BinlogFile
	for _, file := range archived[from:to] {
		listed = append(listed, types.BinlogFile{Name: binlog.FileName(file.Number), Size: int64(file.Size), Archived: true})
	}
	return slices.Values(listed), nil
}

// Locate finds a point in the history, on this member's disk or in the archive.
func (e Exporter) Locate(ctx context.Context, point types.Point) (types.Location, error) {
	unsynced := e.AwaitCommitted(ctx)
	at, err := e.locate(ctx, point)
	if unsynced != nil && (err == nil && at.GTID.IsZero() || types.StatusOf(err) == http.StatusNotFound) {
		return types.Location{}, types.Unavailable("%s is past what this member holds, and the cluster may hold more: %v", point, unsynced)
	}
	if err != nil {
		return types.Location{}, err
	}
	return types.Location{File: binlog.FileName(at.File), Position: at.Offset, GTID: at.GTID.String(), Time: at.Time, GTIDSet: at.Before.String()}, nil
}

func (e Exporter) locate(ctx context.Context, point types.Point) (at Location, err error) {
	switch {
	case !point.GTID.IsZero():
		at, err = e.History.Transaction(ctx, point.GTID)
	case !point.Time.IsZero():
		at, err = e.History.FirstSince(ctx, point.Time)
	case point.After != nil:
		at, err = e.History.FirstOutside(ctx, *point.After)
	default:
		var file state.Indexed
		if file, err = e.file(ctx, point.File); err == nil {
			at, err = e.History.Boundary(ctx, file, point.Position)
		}
	}
	return at, e.explain(ctx, point.String(), err)
}

func (e Exporter) file(ctx context.Context, name string) (state.Indexed, error) {
	number, valid := binlog.FileNumber(name)
	if _, open := e.History.State.Range(); !valid || number > open {
		return state.Indexed{}, types.NotFound("the cluster has no file named %.80q; `binraft binlog list` shows them", name)
	}
	return e.History.File(ctx, number)
}

// explain gives an error of reading the history its HTTP status.
func (e Exporter) explain(ctx context.Context, sought string, err error) error {
	switch _, open := e.History.State.Range(); {
	case err == nil || types.StatusOf(err) != 0:
		return err
	case open == 0:
		return types.NotFound("the cluster holds no binlog yet")
	case errors.Is(err, ErrNotYet):
		return types.NotFound("the cluster has no transaction %s", sought)
	case errors.As(err, new(*NotHeldError)):
		return types.Errorf(http.StatusGone, "%s lies in history that is not held: %v", sought, err)
	case errors.Is(err, state.ErrPurged):
		unserved, _ := e.History.Unserved(ctx)
		return types.Errorf(http.StatusGone, "%s lies in history that is neither held nor archived: %s", sought, unserved)
	case errors.Is(err, ErrNoEvent):
		return types.Invalid("no transaction starts at %s; `binraft binlog locate` gives positions", sought)
	default:
		return types.BadGateway("%v", err)
	}
}

// PlanExport lists the parts of files that hold exactly a range. A nil end is open.
func (e Exporter) PlanExport(ctx context.Context, from, before *types.Point) (types.Export, error) {
	unsynced := e.AwaitCommitted(ctx) // an export is most needed when the quorum is lost
	if from == nil {
		oldest, err := e.History.Oldest(ctx)
		if err != nil {
			return types.Export{}, e.explain(ctx, "the start", err)
		}
		from = &types.Point{File: oldest.Name()}
	}
	if before == nil {
		before = &types.Point{After: new(e.History.State.Progress().Executed)}
	}
	start, err := e.locate(ctx, *from)
	if err != nil {
		return types.Export{}, err
	}
	end, err := e.locate(ctx, *before)
	if err != nil {
		return types.Export{}, err
	}
	plan := types.Export{PreviousGTIDSet: start.Before.String(), GTIDSet: end.Before.Subtract(start.Before).String()}
	if plan.GTIDSet == "" {
		return plan, types.Invalid("the range holds no transaction: it starts at %s:%d and ends at %s:%d", binlog.FileName(start.File), start.Offset, binlog.FileName(end.File), end.Offset)
	}
	// An end that is given as a file position is the same on every member. Any other may lie past what this one holds.
	if unsynced != nil && end.GTID.IsZero() && before.File == "" {
		return plan, types.Unavailable("the range reaches the end of what this member holds, and the cluster may hold more: %v. Ask another member, or take what this one has with --before %s:%d",
			unsynced, binlog.FileName(end.File), end.Offset)
	}
	if plan.Files, err = e.exportFiles(ctx, start, end); err != nil {
		return plan, err
	}
	return plan, e.checkOneHistory(ctx, start, end)
}

// checkOneHistory refuses a range that mixes transactions which a failover left behind with others.
// Its replay would give rows that the present source never had.
func (e Exporter) checkOneHistory(ctx context.Context, start, end Location) error {
	all := end.Before.Subtract(start.Before)
	lost := all.Intersect(e.History.State.Settings().Syncer.AcceptMissing)
	if lost.Empty() || lost.Equal(all) {
		return nil
	}
	first, err := e.locate(ctx, types.Point{After: new(end.Before.Subtract(lost))})
	if err != nil {
		return err
	}
	next, err := e.locate(ctx, types.Point{After: new(first.Before.Union(lost))})
	if err != nil {
		return err
	}
	return types.Conflict("the range holds %s, which the present source lacks. Export it in parts, and replay those that you want: "+
		"up to them with --before %s, they themselves with --from %[2]s --before %[3]s, and what follows with --from %[3]s",
		lost, first.GTID, types.Point{File: binlog.FileName(next.File), Position: next.Offset})
}

func (e Exporter) exportFiles(ctx context.Context, start, end Location) (parts []types.ExportFile, err error) {
	for number := start.File; number <= end.File; number++ {
		file, err := e.History.File(ctx, number)
		if err != nil {
			return nil, e.explain(ctx, binlog.FileName(number), err)
		}
		part, excerpt := types.ExportFile{Name: file.Name(), From: file.Start().Offset, To: file.Size}, Whole(file)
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
func (e Exporter) OpenFile(ctx context.Context, name string, from, to uint64) (size int64, write func(io.Writer) error, err error) {
	file, err := e.file(ctx, name)
	if err != nil {
		return 0, nil, e.explain(ctx, name, err)
	}
	start, err := e.locate(ctx, types.Point{File: name, Position: from})
	if err != nil {
		return 0, nil, err
	}
	if to == 0 {
		to = file.Size
	} else if to != file.Size {
		if _, err := e.locate(ctx, types.Point{File: name, Position: to}); err != nil {
			return 0, nil, err
		}
	}
	if to < start.Offset || to > file.Size {
		return 0, nil, types.Invalid("%s has no range from %d to %d", name, start.Offset, to)
	}
	excerpt := Whole(file).From(start.Offset, start.Before).To(to)
	return excerpt.Size(), func(w io.Writer) error { return e.History.Write(ctx, excerpt, w) }, nil
}
