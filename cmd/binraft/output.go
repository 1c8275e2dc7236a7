package main

import (
	"encoding/json"
	"fmt"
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
		enc := json.NewEncoder(cmd.OutOrStdout())
		enc.SetIndent("", "  ")
		enc.SetEscapeHTML(false)
		return enc.Encode(result)
	}
	p := &page{tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)}
	show(p, result)
	return p.columns.Flush()
}

// page lays out text for people. Adjacent rows share their columns.
type page struct{ columns *tabwriter.Writer }

// row prints one line of cells, with "-" for an empty one.
func (p *page) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		// Replicas choose their own host names: keep escape codes off the terminal.
		texts[i] = strings.Map(func(r rune) rune {
			if unicode.IsControl(r) {
				return ' '
			}
			return r
		}, cellText(cell))
		if texts[i] == "" {
			texts[i] = "-"
		}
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
