package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"binraft/api/types"
)

// output prints a command's result: as JSON with --json, else through show.
func output[T any](c *cli, cmd *cobra.Command, result T, show func(*page, T)) error {
	if c.json {
		return writeJSON(cmd.OutOrStdout(), result, "  ")
	}
	p := &page{tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)}
	show(p, result)
	return p.columns.Flush()
}

// writeJSON writes one line if indent is empty. It also escapes the control characters that JSON allows in a string.
func writeJSON(w io.Writer, value any, indent string) error {
	var encoded, escaped strings.Builder
	enc := json.NewEncoder(&encoded)
	enc.SetIndent("", indent)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(value); err != nil {
		return err
	}
	for _, r := range encoded.String() {
		if r != '\n' && unicode.IsControl(r) {
			fmt.Fprintf(&escaped, `\u%04x`, r)
		} else {
			escaped.WriteRune(r)
		}
	}
	_, err := io.WriteString(w, escaped.String())
	return err
}

// printable keeps escape codes off the terminal: replicas choose their own host names, and MySQL's errors quote rows.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

// errorText is printable for an error, which may have several lines.
func errorText(err error) string {
	lines := strings.Split(err.Error(), "\n")
	for i, line := range lines {
		lines[i] = printable(line)
	}
	return strings.Join(lines, "\n")
}

// page lays out text for people. Adjacent rows share their columns.
type page struct{ columns *tabwriter.Writer }

// row prints one line of cells, with "-" for an empty one.
func (p *page) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = cmp.Or(printable(cellText(cell)), "-")
	}
	fmt.Fprintln(p.columns, strings.Join(texts, "\t"))
}

// field prints a labelled value, unless it is empty.
func (p *page) field(label string, value any) {
	if cellText(value) != "" {
		p.row(label+":", value)
	}
}

func (p *page) warnings(warnings []string) {
	for _, warning := range warnings {
		p.field("Warning", warning)
	}
}

func (p *page) progress(progress types.Progress) {
	if progress.LastBinlogFile != "" {
		p.field("Position", fmt.Sprintf("%s:%d", progress.LastBinlogFile, progress.LastFilePosition))
	}
	p.field("Current GTID", progress.CurrentGTID)
	p.field("Executed GTID set", progress.ExecutedGTIDSet)
	p.field("Purged GTID set", progress.PurgedGTIDSet)
}

func cellText(cell any) string {
	switch v := cell.(type) {
	case bool:
		if v {
			return "yes"
		}
		return "no"
	case time.Time:
		if v.IsZero() {
			return ""
		}
		return v.Local().Format(time.RFC3339)
	case []string:
		return strings.Join(v, ", ")
	}
	return fmt.Sprint(cell)
}

func bytesText(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

// secondsText is empty for a time that is unknown.
func secondsText(seconds *float64) string {
	if seconds == nil {
		return ""
	}
	return time.Duration(*seconds * float64(time.Second)).Round(100 * time.Millisecond).String()
}
