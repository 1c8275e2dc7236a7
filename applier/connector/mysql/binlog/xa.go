package binlog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/client"
)

// mostPreparedBytes bounds the events of open XA transactions that are kept. Others are read again at their commit.
const mostPreparedBytes = 8 << 20

// prepare is the first half of an XA transaction.
type prepare struct {
	place
	content *content // nil if it is not kept
}

// prepares has the XA transactions that await their outcome.
type prepares struct {
	open map[string]prepare
	// bytes is the size of all content in open.
	bytes int64
}

func (c *content) size() int64 { return c.rows.size() + c.statements.size() }

func (p *prepares) add(g *group) {
	p.discard(g.xa)
	added := prepare{place: g.place}
	if p.bytes+g.size() <= mostPreparedBytes {
		p.bytes += g.size()
		added.content = g.take()
	}
	p.open[g.xa] = added
}

// remove hands a transaction, and its content, to the caller. It is zero if it is not known.
func (p *prepares) remove(xa string) prepare {
	removed := p.open[xa]
	delete(p.open, xa)
	if removed.content != nil {
		p.bytes -= removed.content.size()
	}
	return removed
}

func (p *prepares) discard(xa string) {
	if removed := p.remove(xa); removed.content != nil {
		removed.content.reset()
	}
}

// recall reads the first half of the XA transaction that commit ends, whose place may be unknown, from the log.
func (s *Stream) recall(commit *group, known place) (recalled prepare, err error) {
	members := rotation{members: s.config.Members, log: s.config.Log, current: s.receiver.current}
	for {
		err = nil
		if known.gtid.IsZero() {
			known, err = s.search(members.member(), commit)
		}
		if err == nil {
			if recalled, err = fetch(s.ctx, members.member(), known); err == nil {
				return recalled, nil
			}
		}
		if err = members.failed(s.ctx, err); client.ErrorCode(err) == notHeld {
			return recalled, fmt.Errorf("%w (%w)", prepareGone(commit), err)
		} else if err != nil {
			return recalled, err
		}
	}
}

var errPrepareGone = errors.New("the log no longer holds that")

func prepareGone(commit *group) error {
	return fmt.Errorf("the rows of the XA transaction %s were logged with its XA PREPARE, and %w", commit.xa, errPrepareGone)
}

// search looks for the latest prepare before a commit, from the commit's file backwards.
func (s *Stream) search(member client.Endpoint, commit *group) (place, error) {
	s.config.Log.WithField("gtid", commit.gtid).Info("searching the log for an XA transaction that was prepared before the start")
	files, err := listFiles(s.ctx, member, commit)
	if err != nil {
		return place{}, err
	}
	for _, file := range slices.Backward(files[:slices.Index(files, commit.file)+1]) {
		open, err := openPrepares(s.ctx, member, file, commit)
		if err != nil {
			return place{}, err
		}
		// Others that are open at this commit would each need the same search.
		for xa, at := range open {
			if _, known := s.prepares.open[xa]; !known && xa != commit.xa && file == commit.file {
				s.prepares.open[xa] = prepare{place: at}
			}
		}
		if at, found := open[commit.xa]; found {
			return at, nil
		}
	}
	return place{}, final{prepareGone(commit)}
}

func listFiles(ctx context.Context, member client.Endpoint, commit *group) ([]string, error) {
	conn, err := client.Connect(ctx, member)
	if err != nil {
		return nil, err
	}
	defer conn.Quit()
	if held, err := conn.Holdings(); err != nil {
		return nil, err
	} else if !held.Contains(commit.gtid) {
		return nil, fmt.Errorf("it has yet to get %s", commit.gtid)
	}
	rows, err := conn.Query("SHOW BINARY LOGS")
	files := make([]string, len(rows))
	for i, row := range rows {
		files[i] = row["log_name"]
	}
	return files, err
}

// openPrepares returns the XA transactions that a file prepares and does not end, up to the commit if it has that.
func openPrepares(ctx context.Context, member client.Endpoint, file string, commit *group) (map[string]place, error) {
	d, err := openDump(ctx, member, client.DumpRequest{File: file, Offset: binlog.FirstOffset})
	if err != nil {
		return nil, err
	}
	defer d.close()
	open, g := map[string]place{}, &group{dropRows: true}
	defer g.reset()
	for {
		if err := d.next(g); errors.Is(err, io.EOF) {
			return nil, fmt.Errorf("its log ends before %s", commit.gtid)
		} else if err != nil {
			return nil, err
		}
		switch {
		case d.file != file || g.gtid == commit.gtid:
			return open, nil
		case g.ending == xaPrepared:
			open[g.xa] = g.place
		case g.ending != committed:
			delete(open, g.xa)
		}
	}
}

func fetch(ctx context.Context, member client.Endpoint, at place) (prepare, error) {
	d, err := openDump(ctx, member, client.DumpRequest{File: at.file, Offset: at.offset})
	if err != nil {
		return prepare{}, err
	}
	defer d.close()
	g := &group{}
	if err = d.next(g); err == nil && g.gtid != at.gtid {
		err = final{fmt.Errorf("%s has another transaction than %s at %s:%d; the binlog URL must list members of one cluster", member.Addr, at.gtid, at.file, at.offset)}
	}
	if err != nil {
		g.reset()
		return prepare{}, err
	}
	return prepare{place: at, content: &g.content}, nil
}
