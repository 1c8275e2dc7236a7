package files

import (
	"slices"
	"strings"
	"unicode"
)

// looksLikeHeader tells whether there is any sign that a first line is the header. If all rows hold only words, it could as well be a row.
func looksLikeHeader(names []string, rows []sampled) bool {
	var named, usual int
	for i, name := range names {
		if fold(name) == "" {
			continue
		} else if !isFigure(name) && !isNullWord(name) && mostlyValues(rows, i) {
			return true
		}
		if named++; isUsualName(name) {
			usual++
		}
	}
	return 2*usual >= named
}

// mostlyValues recognizes a column of numbers, dates or addresses, in which a word stands out.
func mostlyValues(rows []sampled, i int) bool {
	balance := 0
	for _, r := range rows {
		if i >= len(r.cells) || fold(r.cells[i]) == "" || isNullWord(r.cells[i]) {
			continue
		} else if cell := r.cells[i]; looksLikeValue(cell) || isFigure(cell) {
			balance++
		} else {
			balance--
		}
	}
	return balance > 0
}

// isNullWord recognizes the words that database exports write for NULL.
func isNullWord(cell string) bool { return cell == "NULL" || cell == `\N` }

// isFigure recognizes digits with whatever signs, as in €5 or (1 250).
func isFigure(cell string) bool {
	return strings.ContainsFunc(cell, unicode.IsDigit) && !strings.ContainsFunc(cell, unicode.IsLetter)
}

// usualWords name columns far more often than they fill them.
const usualWords = "id uuid sku name firstname lastname surname username nickname title description comment comments note notes " +
	"email address street city town country region province zip postcode phone url code category type status label " +
	"key value date company department language currency gender"

// isUsualName recognizes one of usualWords, also as the end of a name such as customer_id or First Name, but not Kansas City.
func isUsualName(name string) bool {
	name = fold(name)
	last := name[strings.LastIndexAny(name, "_ ")+1:]
	if strings.Contains(name, " ") && last != "name" && last != "id" {
		return false
	}
	return slices.Contains(strings.Fields(usualWords), last)
}
