package files

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// The start of a file decides its delimiter and its header.
const (
	sampleBytes   = 2 << 20
	sampleRecords = 100
	// maxTitles is how many lines of a title may stand above a header that has to be guessed.
	maxTitles = 10
)

// sampled is a record near the start of a file that is not empty.
type sampled struct {
	cells []string
	// width counts the cells up to the last that is not empty, and filled those that are not.
	width, filled int
	at, after     span
	// apart means that an empty row follows.
	apart bool
	// spaced means that a space follows each delimiter.
	spaced bool
}

// sample is the start of a file, read with one delimiter.
type sample struct {
	dialect
	records []sampled
	// spacing is how many more records have a space after each delimiter than not.
	spacing int
}

func takeSample(text []byte, from span, dialect dialect) sample {
	s := &scanner{in: bufio.NewReader(bytes.NewReader(text[from.Start:])), dialect: dialect, limit: len(text), offset: from.Start, line: from.Line}
	taken := sample{dialect: dialect}
	for len(taken.records) < sampleRecords {
		r := sampled{at: span{Start: s.offset, Line: s.line}}
		if s.next() != nil || s.offset == sampleBytes { // which may have cut it short
			break
		}
		r.after, r.spaced = span{Start: s.offset, Line: s.line}, spacingOf(s) > 0
		fields, err := splitFields(s, nil)
		if err != nil {
			fields = []csvField{{text: string(s.text)}}
		}
		for i, field := range fields {
			if r.cells = append(r.cells, field.text); strings.TrimSpace(field.text) != "" {
				r.width, r.filled = i+1, r.filled+1
			}
		}
		if r.filled > 0 {
			taken.records, taken.spacing = append(taken.records, r), taken.spacing+spacingOf(s)
		} else if len(taken.records) > 0 {
			taken.records[len(taken.records)-1].apart = true
		}
	}
	return taken
}

// spacingOf is the latest record's share in a sample's spacing. A last delimiter may have lost its space.
func spacingOf(s *scanner) (share int) {
	for _, end := range s.ends {
		if end+1 >= len(s.text) {
			break
		} else if s.text[end+1] != ' ' {
			return -1
		}
		share = 1
	}
	return share
}

// samples reads the file's start with each delimiter that it may have.
func (f *csvFile) samples() ([]sample, error) {
	all, err := f.textFrom(0)
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(io.LimitReader(all, sampleBytes))
	if err != nil {
		return nil, err
	}
	first, _, _ := bytes.Cut(text, []byte("\n"))
	first, _, _ = bytes.Cut(first, []byte("\r"))
	if bytes.IndexByte(first, 0) >= 0 && f.options.header != noHeader {
		return nil, errors.New("it is not text in UTF-8: save it as CSV, or name its encoding in the URL, as in ?encoding=utf-16le")
	}
	candidates := delimiters
	if hint, found := strings.CutPrefix(strings.ToLower(string(first)), "sep="); found && hint != "" && strings.Trim(hint, hint[:1]) == "" {
		s := &scanner{in: bufio.NewReader(bytes.NewReader(text)), limit: len(text), line: 1}
		_ = s.next() // the line is there
		candidates, f.body = string(first[len("sep="):][:1]), span{Start: s.offset, Line: s.line}
	}
	if f.options.delimiter != 0 {
		candidates = string(f.options.delimiter)
	}
	var samples []sample
	for _, delimiter := range []byte(candidates) {
		s := takeSample(text, f.body, dialect{delimiter: delimiter})
		if s.spacing > 0 {
			s = takeSample(text, f.body, dialect{delimiter: delimiter, spaced: true})
		}
		if line := int64(f.options.header); line > 0 {
			s.records = slices.DeleteFunc(s.records, func(r sampled) bool { return r.at.Line < line })
		}
		samples = append(samples, s)
	}
	return samples, nil
}

// findHeader determines the delimiter, the names of the fields, and where the rows start.
func (f *csvFile) findHeader() error {
	samples, err := f.samples()
	if err != nil {
		return err
	}
	if f.definition.table != nil && f.options.header != noHeader {
		for _, s := range samples {
			if taken, err := f.takeDefinedHeader(s); taken {
				return err
			}
		}
	}
	// With a definition, the guess serves to say what is wrong with the header.
	s, header, err := f.guess(samples)
	if f.dialect = s.dialect; err != nil {
		return err
	}
	if f.options.header == noHeader {
		f.numberFields(s)
		return nil
	} else if len(s.records) == 0 {
		return errors.New("it has no header that can be read: give it one, remove it, or leave its table out with `exclude`")
	}
	if f.options.header == 0 && s.couldBeOneColumn(header) {
		return fmt.Errorf("line %d could be a title, or the header of one column: say ?header=%d in the URL for a title, or ?header=%[1]d and a delimiter that the values do not hold",
			s.records[0].at.Line, s.records[header].at.Line)
	}
	return f.takeGuessedHeader(s.records[header], s.records[header+1:])
}

func (f *csvFile) namesIn(r sampled) []string {
	names := slices.Clone(r.cells)
	for i := 0; f.guarded && i < len(names); i++ {
		names[i] = unguard(names[i])
	}
	return names
}

// takeDefinedHeader looks for the record that names the definition's columns.
func (f *csvFile) takeDefinedHeader(s sample) (bool, error) {
	slots := newSlots(f.definition.table)
	for at, r := range s.records {
		if _, err := slots.match(f.namesIn(r)); err != nil {
			continue
		}
		f.dialect, f.names, f.body = s.dialect, f.namesIn(r), r.after
		f.spaced = f.spaced && r.spaced
		// Sorting a file moves its header below some of its rows.
		if above := s.records[max(at-1, 0)]; at > 0 && !above.apart && len(above.cells) >= r.width && above.filled >= min(r.width, 2) {
			return true, fmt.Errorf("line %d looks like a row, and stands above the header: move the header up, or say ?header=%d in the URL to pass over all above it",
				above.at.Line, r.at.Line)
		}
		return true, nil
	}
	return false, nil
}

// guess picks the delimiter that gives most records the same number of fields, and the record that is the header.
func (f *csvFile) guess(samples []sample) (best sample, header int, err error) {
	best = samples[0] // a file of one column
	bestScore := 0
	for _, s := range samples {
		at := 0
		for f.options.header == 0 && at < len(s.records) && s.isTitle(at) {
			at++
		}
		counts, score := map[int]int{}, 0
		for _, r := range s.records[at:] {
			if len(r.cells) > 1 {
				counts[len(r.cells)]++
				score = max(score, counts[len(r.cells)])
			}
		}
		// Below a supposed title, a few lines with a comma do not make a table.
		if score == 0 || len(s.records[at].cells) < 2 || at > 0 && (at > maxTitles || score < 2 || 2*score <= len(s.records)-at) {
			continue
		}
		if score == bestScore {
			err = fmt.Errorf("either %q or %q could be its delimiter: name one in the URL, as in ?delimiter=;", best.delimiter, s.delimiter)
		} else if score > bestScore {
			best, header, bestScore, err = s, at, score, nil
		}
	}
	return best, header, err
}

// isTitle recognizes a record of one cell, or one that stands apart from a wider one.
func (s sample) isTitle(at int) bool {
	r := s.records[at]
	if at+1 < len(s.records) && r.apart && r.width < s.records[at+1].width {
		return true
	}
	return r.width == 1 && slices.ContainsFunc(s.records[at+1:], func(later sampled) bool { return later.width > 1 })
}

// couldBeOneColumn recognizes a single bare title right above a supposed header that looks like the rows below it.
func (s sample) couldBeOneColumn(header int) bool {
	if title := s.records[0]; header != 1 || title.apart || len(title.cells) > 1 {
		return false
	}
	for i, name := range s.records[header].cells {
		if !looksLikeValue(name) && inColumn(s.records[header+1:], i, looksLikeValue) {
			return false
		}
	}
	return true
}

// valueShape matches a number, a date, a time, a UUID, an email address or a URL, which are seldom a column's name.
var valueShape = regexp.MustCompile(`^(?:[-+.]?\d[-+\d.,:/ TZeE]*|[[:xdigit:]]{8}-[-[:xdigit:]]{27}|\S+@\S+\.\S+|https?://\S+)$`)

func looksLikeValue(cell string) bool { return valueShape.MatchString(strings.TrimSpace(cell)) }

// inColumn tells whether some row's cell at i meets a condition.
func inColumn(rows []sampled, i int, meets func(string) bool) bool {
	return slices.ContainsFunc(rows, func(r sampled) bool { return i < len(r.cells) && meets(strings.TrimSpace(r.cells[i])) })
}

func (f *csvFile) takeGuessedHeader(header sampled, rows []sampled) error {
	f.names, f.body, f.spaced = f.namesIn(header), header.after, f.spaced && header.spaced
	if !utf8.ValidString(strings.Join(f.names, ",")) {
		return fmt.Errorf("line %d: %w", header.at.Line, errNotUTF8)
	}
	ambiguous := func(reason string) error {
		return fmt.Errorf("line %d may not be the header, as %s: name the header's line in the URL, as in ?header=%[1]d, or say ?header=none", header.at.Line, reason)
	}
	guessed := f.options.header == 0
	for i, name := range f.names {
		name = strings.TrimSpace(name)
		if _, err := strconv.ParseFloat(name, 64); guessed && i == 0 && err == nil && name[0] <= '9' {
			return ambiguous("it starts with a number")
		}
		if guessed && looksLikeValue(name) {
			return ambiguous(fmt.Sprintf("its field %.40q looks like a value", name))
		}
		if guessed && name != "" && inColumn(rows, i, func(cell string) bool { return cell == name }) {
			return ambiguous(fmt.Sprintf("its field %.40q is also in a row below", name))
		}
		if name == "" && inColumn(rows, i, func(cell string) bool { return cell != "" }) {
			if guessed {
				return ambiguous(fmt.Sprintf("its field %d has no name", i+1))
			}
			f.names[i] = numberedName(i)
		}
	}
	wider := len(slices.DeleteFunc(slices.Clone(rows), func(r sampled) bool { return r.width <= len(header.cells) }))
	if guessed && wider > 1 && 2*wider > len(rows) {
		return ambiguous("most rows have more fields")
	}
	// With a definition, the names are checked against its columns instead.
	if guessed && f.definition.table == nil && !looksLikeHeader(f.names, rows) {
		return ambiguous("nothing tells its words from those of a row")
	}
	return nil
}

func numberedName(i int) string { return fmt.Sprint("column_", i+1) }

// numberFields names the fields of a file without a header: as the definition's columns, or by their places.
func (f *csvFile) numberFields(s sample) {
	if table := f.definition.table; table != nil {
		for _, c := range table.Columns {
			f.names = append(f.names, c.Name)
		}
	} else if len(s.records) > 0 {
		for i := range s.records[0].cells {
			f.names = append(f.names, numberedName(i))
		}
	}
}
