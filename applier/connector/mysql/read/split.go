package read

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
)

const (
	// Several tasks for each worker even out the errors of estimates, and several pieces for each task those of cuts.
	tasksPerWorker, piecesPerTask = 3, 3
	minTaskRows                   = 2 * endpoint.PageRows
	// maxSkippedRows bounds the walk to a cut that cannot be computed.
	maxSkippedRows = 100_000
)

// piece is the rows from one key to another, both of which the table had.
type piece struct {
	first, last bound
	rows        int64
	whole       bool // it cannot be cut
}

// splitter cuts the largest piece again and again, by seeking a value halfway between its ends.
// So it reads few rows however large the table is, and gaps between keys do not mislead it.
// The server alone compares keys: a poor guess makes a poor cut, never a wrong one.
type splitter struct {
	conn      *client.Bulk
	key       *key
	selection *selection // of the ordered parts
}

func split(conn *client.Bulk, table *model.Table, workers int) (tasks []endpoint.Cursor, rows int64, err error) {
	k, err := keyOf(table)
	if err != nil {
		return nil, 0, err
	}
	s := splitter{conn: conn, key: k}
	var pieces []piece
	rows, err = s.estimate("")
	count := min(int64(workers*tasksPerWorker), rows/minTaskRows)
	if err == nil && count > 1 && k.ordered > 0 {
		pieces, err = s.pieces(int(count)*piecesPerTask, rows)
	}
	if err != nil {
		return nil, 0, fmt.Errorf("cannot split %s: %w", table.Name, err)
	}
	var total, sum int64
	for _, p := range pieces {
		total += p.rows
	}
	var after bound
	for i := 0; i < len(pieces)-1; i++ {
		// A task ends at the cut that is nearest to its share.
		if sum += pieces[i].rows; (sum+pieces[i+1].rows/2)*count >= total*int64(len(tasks)+1) && int64(len(tasks)) < count-1 {
			tasks, after = append(tasks, span{after, pieces[i].last}.cursor()), pieces[i].last
		}
	}
	return append(tasks, span{after: after}.cursor()), rows, nil
}

func (s *splitter) pieces(count int, rows int64) ([]piece, error) {
	var columns []model.Column
	for _, p := range s.key.parts[:s.key.ordered] {
		columns = append(columns, *p.Column)
	}
	s.selection = newSelection(columns)
	first, err := s.seek("TRUE", false, 0)
	if err != nil {
		return nil, err
	}
	last, err := s.seek("TRUE", true, 0)
	if err != nil || first == nil || last == nil {
		return nil, err
	}
	pieces := []piece{{first: first, last: last, rows: rows}}
	// Lopsided cuts are no progress, so they may go on beyond count.
	for range 4 * count {
		at := -1
		var total int64
		for i, p := range pieces {
			if total += p.rows; !p.whole && (at < 0 || p.rows > pieces[at].rows) {
				at = i
			}
		}
		if at < 0 || pieces[at].rows*int64(count) <= total {
			break
		}
		halves, err := s.cut(pieces[at])
		if err != nil {
			return nil, err
		}
		pieces = slices.Replace(pieces, at, at+1, halves...)
	}
	return pieces, nil
}

// cut returns the two halves of a piece, or the piece marked as whole.
func (s *splitter) cut(p piece) ([]piece, error) {
	// The second half starts at a row that is later than the first, and the first ends at the row before that.
	// MySQL cannot scan a range backwards if the key has a descending part, so then the halves share a row.
	share := slices.ContainsFunc(s.key.parts, func(p part) bool { return p.descending })
	within := s.key.beyond(p.first, true, false) + " AND " + s.key.beyond(p.last, false, !share)
	var start, end bound
	var err error
	if guess := s.key.halfway(p.first, p.last); guess != nil {
		start, err = s.seek(within+" AND "+s.key.beyond(guess, true, true), false, 0)
	}
	// An estimate may be several times too high.
	for skip := min(p.rows/2, maxSkippedRows); start == nil && err == nil && skip > 0; skip /= 4 {
		start, err = s.seek(within, false, skip)
	}
	if share && err == nil {
		end = start
	} else if start != nil {
		end, err = s.seek(s.key.beyond(p.first, true, true)+" AND "+s.key.beyond(start, false, false), true, 0)
	}
	if end == nil {
		p.whole = true
		return []piece{p}, err
	}
	halves := []piece{{first: p.first, last: end}, {first: start, last: p.last}}
	for i, half := range halves {
		if halves[i].rows, err = s.estimate(" WHERE " + s.key.beyond(half.first, true, true) + " AND " + s.key.beyond(half.last, false, true)); err != nil {
			return nil, err
		}
	}
	return halves, nil
}

// seek returns the key of the first or last row that meets a condition, after skipping some, or nil.
func (s *splitter) seek(condition string, backwards bool, skip int64) (found bound, err error) {
	query := fmt.Sprintf("%s%s WHERE %s%s LIMIT %d, 1", s.selection.sql(s.conn), s.key.from, condition, s.key.orderBy(s.key.ordered, backwards), skip)
	err = s.conn.Scan(query, func(result [][]byte) error {
		row, err := s.selection.row(result)
		for _, value := range row {
			found = append(found, value.Text)
		}
		return err
	})
	return found, err
}

// estimate asks the optimizer, whose figures are fresher than information_schema's.
func (s *splitter) estimate(where string) (rows int64, err error) {
	const rowsColumn = 9
	err = s.conn.Scan("EXPLAIN /*!80032 FORMAT=TRADITIONAL */ SELECT 1"+s.key.fromUnforced+where, func(result [][]byte) error {
		if len(result) <= rowsColumn {
			return fmt.Errorf("EXPLAIN gave only %d columns", len(result))
		}
		rows, err = strconv.ParseInt(cmp.Or(string(result[rowsColumn]), "0"), 10, 64)
		return err
	})
	return rows, err
}
