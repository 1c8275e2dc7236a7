package preflight

import (
	"fmt"
	"math/big"
	"slices"
	"strconv"

	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
)

const partialRowImage = "%s has binlog_row_image=%s, and a two-way sync needs whole rows to find conflicts and origin marks: " +
	"run SET GLOBAL binlog_row_image = 'FULL' there, keep it in its configuration, and reconnect its writers"

// checkPeer makes sure that the target's log shows which writes are this job's. Otherwise the other job would send them back.
func (t *target) checkPeer(from *endpoint.SourceCheck) error {
	if format := t.settings["binlog_format"]; format != "ROW" {
		t.Refuse("%s has binlog_format=%s, which hides a two-way sync's origin marks: run SET GLOBAL binlog_format = 'ROW' there, and keep it in its configuration", t.conn.Addr(), format)
	}
	if image := t.settings["binlog_row_image"]; image != "FULL" {
		t.Refuse(partialRowImage, t.conn.Addr(), image)
	}
	t.checkIDs(from)
	if !t.Require(t.account, grants.Need{Privilege: "REPLICATION CLIENT", Reason: "to see whether its log has a two-way sync's origin marks"}) {
		return nil
	}
	filters, err := t.conn.BinlogFilters()
	if !filters.Logs(model.OwnSchema) {
		t.Refuse(lostMarks, fmt.Sprintf("the target %s has %s", t.URL, filters))
	}
	return err
}

// checkIDs refuses servers that can give two different rows one id. That would pass for a conflict, which one row loses.
func (t *target) checkIDs(from *endpoint.SourceCheck) {
	numbered := slices.IndexFunc(from.Tables, func(table *model.Table) bool {
		return slices.ContainsFunc(table.Columns, func(c model.Column) bool { return c.AutoIncrement })
	})
	if t.Begun || numbered < 0 || from.Settings == nil || t.Accepts(endpoint.AcceptCollidingIDs) || !idsCollide(from.Settings, t.settings) {
		return
	}
	t.Refuse("%s and %s can give the same AUTO_INCREMENT id to different rows, as of %s, and one of them would be lost: "+
		"set auto_increment_increment = 2 on both, and auto_increment_offset = 1 on one and 2 on the other; or, if the application keeps ids apart, say `accept: [%s]`",
		from.URL, t.URL, from.Tables[numbered].Name, endpoint.AcceptCollidingIDs)
}

// idsCollide tells whether two series of ids meet, which they do if their offsets differ by a multiple of the steps' greatest common divisor.
func idsCollide(a, b client.Row) bool {
	series := func(settings client.Row) (step, offset int64) {
		step, _ = strconv.ParseInt(settings["auto_increment_increment"], 10, 64)
		offset, _ = strconv.ParseInt(settings["auto_increment_offset"], 10, 64)
		return step, offset
	}
	stepA, offsetA := series(a)
	stepB, offsetB := series(b)
	// MySQL ignores an offset that is greater than its step.
	if offsetA > stepA || offsetB > stepB || stepA == 0 {
		return true
	}
	return (offsetA-offsetB)%new(big.Int).GCD(nil, nil, big.NewInt(stepA), big.NewInt(stepB)).Int64() == 0
}
