package check

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"binraft/applier/model"
	"binraft/applier/rules"
	"binraft/internal/mysql/client"
)

// side is one table on one server: a table of a source, or its copy on a shard of a target.
type side struct {
	group  *group
	server *server
	table  *model.Table
	// route is nil for a copy.
	route *rules.Route
	// place is the number of the source, or of a copy's shard.
	place int
	// shape is the table after the rules, and at has the position there of each of the group's fields.
	shape *model.Table
	at    []int
	// digest is the SQL that hashes the digested fields, if there are any.
	digest string
	// needed is the columns of table that a comparison reads.
	needed []int
	// indexed has the positions, in the group's key, of the fields by which an index finds rows. It is nil if none does.
	indexed []int
}

// origin returns the column of table that holds a field unchanged, or -1.
func (s *side) origin(field int) int {
	if s.route == nil {
		return s.at[field]
	}
	return s.route.Origin[s.at[field]]
}

func (s *side) String() string {
	return fmt.Sprintf("%s on %s", s.table.Name, s.server.url.Hosts[0])
}

// prepare works out how to read the side, once its group's fields are final.
func (s *side) prepare(jsonTables bool) {
	var digested []*model.Column
	for i, f := range s.group.fields {
		if origin := s.origin(i); f.digested {
			digested = append(digested, &s.table.Columns[origin])
		} else if origin >= 0 {
			s.needed = append(s.needed, origin)
		}
	}
	if digested != nil {
		s.digest = digestSQL(digested, jsonTables)
	}
	if s.route != nil {
		for _, name := range s.route.Reads {
			s.needed = append(s.needed, s.table.Index(name))
		}
	}
	slices.Sort(s.needed)
	s.needed = slices.DeleteFunc(slices.Compact(s.needed), func(position int) bool { return position < 0 })

	var places, columns []int
	for place, field := range s.group.key {
		if origin := s.origin(field); origin >= 0 && s.group.fields[field].searchable() {
			places, columns = append(places, place), append(columns, origin)
		}
	}
	for _, key := range s.table.Keys {
		positions := s.table.Positions(key)
		covered := !slices.ContainsFunc(positions, func(i int) bool { return !slices.Contains(columns, i) })
		if key.Kind == "" && (key.Unique && covered || len(places) == len(s.group.key) && slices.Contains(columns, positions[0])) {
			s.indexed = places
		}
	}
}

// selectKeys returns a selection that holds every row with one of the keys.
func (s *side) selectKeys(keys []string) selection {
	var chosen selection
	for _, place := range s.indexed {
		chosen.columns = append(chosen.columns, s.origin(s.group.key[place]))
	}
	if chosen.columns == nil {
		return chosen
	}
next:
	for _, key := range keys {
		normalized, values := splitValues(key), make(model.Row, len(s.indexed))
		for i, place := range s.indexed {
			var err error
			if values[i], err = s.group.fields[s.group.key[place]].value(&s.table.Columns[chosen.columns[i]], normalized[place]); err != nil {
				continue next
			}
		}
		chosen.keys = append(chosen.keys, values)
	}
	return chosen
}

// scannedRow is a row that a shard has, or one that it should have according to a source.
type scannedRow struct {
	key   string
	shard int
	// content is a hash of all of the row's fields.
	content [16]byte
	// row is as it was read, shaped is after the rules, and digested is the server's hash of the digested fields.
	row, shaped model.Row
	digested    string
	// sent is row in PostgreSQL's own text, if it is from there.
	sent model.Row
}

// read passes the rows that a condition selects to visit, with the given columns filled in.
func (s *side) read(conn *client.Bulk, columns []int, where string, visit func(scannedRow) error) error {
	values := make([]string, len(columns), len(columns)+1)
	for i, position := range columns {
		values[i] = selectValue(&s.table.Columns[position])
	}
	if s.digest != "" {
		values = append(values, s.digest)
	}
	return scanStored(conn, "SELECT "+strings.Join(values, ", ")+" FROM "+s.table.Name.Quoted()+" WHERE "+where, func(texts [][]byte) error {
		row, digested := make(model.Row, len(s.table.Columns)), ""
		for i, position := range columns {
			row[position] = readValue(&s.table.Columns[position], texts[i])
		}
		if s.digest != "" {
			digested = string(texts[len(columns)])
		}
		return s.emit(scannedRow{row: row, digested: digested}, visit)
	})
}

// emit passes a row through the rules, and to visit for each shard on which it belongs.
func (s *side) emit(seen scannedRow, visit func(scannedRow) error) (err error) {
	seen.shard, seen.shaped = s.place, seen.row
	if s.route != nil {
		if seen.shaped, seen.shard, err = s.route.Row(seen.row, s.group.shards); err != nil || seen.shard == rules.Dropped {
			return err
		}
	}
	content := append(make([]byte, 0, 256), seen.digested...)
	for i := range s.group.fields {
		if f := &s.group.fields[i]; !f.digested {
			content = f.appendValue(content, &s.shape.Columns[s.at[i]], seen.shaped[s.at[i]])
		}
	}
	sum := sha256.Sum256(content)
	if copy(seen.content[:], sum[:]); s.group.key == nil {
		seen.key = string(seen.content[:])
	} else {
		seen.key = s.keyOf(seen.shaped)
	}
	if seen.shard != rules.Everywhere {
		return visit(seen)
	}
	for seen.shard = range s.group.copies {
		if err := visit(seen); err != nil {
			return err
		}
	}
	return nil
}

func (s *side) keyOf(shaped model.Row) string {
	var key []byte
	for _, i := range s.group.key {
		key = s.group.fields[i].appendValue(key, &s.shape.Columns[s.at[i]], shaped[s.at[i]])
	}
	return string(key)
}

// describe names a row by the group's key, or by what was read of it if there is none.
func (s *side) describe(shaped model.Row) string {
	fields := s.group.key
	if fields == nil {
		for i := range s.group.fields {
			fields = append(fields, i)
		}
	}
	var shown model.Table
	var values model.Row
	for _, i := range fields {
		shown.Columns, values = append(shown.Columns, s.shape.Columns[s.at[i]]), append(values, shaped[s.at[i]])
	}
	return shown.Describe(values)
}

type chunkSum struct {
	rows    int64
	digests string
}

// sum has the server add up all fields of the rows that a condition selects.
func (s *side) sum(ctx context.Context, where string) (sum chunkSum, err error) {
	columns := make([]*model.Column, len(s.group.fields))
	for i := range columns {
		columns[i] = &s.table.Columns[s.origin(i)]
	}
	query := "SELECT " + sumSQL(digestSQL(columns, s.group.jsonTables())) + " FROM " + s.table.Name.Quoted() + " WHERE " + where
	err = s.server.do(ctx, func(conn *client.Bulk) error {
		return conn.Scan(query, func(texts [][]byte) (err error) {
			sum.digests = string(texts[1])
			sum.rows, err = strconv.ParseInt(string(texts[0]), 10, 64)
			return err
		})
	})
	return sum, err
}
