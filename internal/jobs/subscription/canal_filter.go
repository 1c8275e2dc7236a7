package subscription

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dlclark/regexp2"
	"github.com/dlclark/regexp2/syntax"

	"binraft/api/types"
	"binraft/applier/connector/message"
	"binraft/applier/model"
)

const (
	maxFilterBytes, maxPatternBytes = 64 << 10, 16 << 10
	// matchTimeout ends a pattern that backtracks without end.
	matchTimeout = 5 * time.Second
	// maxVerdicts bounds the cache of a filter, as a source can make tables without end.
	maxVerdicts = 10_000
)

// canalFilter is Canal's list of regular expressions between commas. Each must match all of "schema.table", in any letter case.
// They are Perl's, with the lookaheads by which users leave tables out, and which Go's own lack. Without any, it lets all tables through.
type canalFilter []*regexp2.Regexp

const filterOptions = regexp2.RE2 | regexp2.Singleline

func patternsOf(filter string) (patterns []string) {
	for pattern := range strings.SplitSeq(filter, ",") {
		if pattern = strings.TrimSpace(pattern); pattern != "" {
			patterns = append(patterns, pattern)
		}
	}
	return patterns
}

// CheckCanalFilter only parses. What takes memory or time is left to the subscription's process, which has a budget.
func CheckCanalFilter(text string) error {
	if len(text) > maxFilterBytes {
		return types.Invalid("the filter has %d bytes, and the limit is %d; use patterns for its tables", len(text), maxFilterBytes)
	}
	for _, pattern := range patternsOf(text) {
		if len(pattern) > maxPatternBytes {
			return types.Invalid("the filter's pattern %.80q is over the limit of %d bytes; split it with commas", pattern, maxPatternBytes)
		} else if _, err := syntax.Parse(pattern, syntax.RegexOptions(filterOptions)); err != nil {
			return types.Invalid("the filter's pattern %.80q is no regular expression: %.200s", pattern, err)
		}
	}
	return nil
}

// compileCanalFilter takes a filter that has passed CheckCanalFilter.
func compileCanalFilter(text string) (filter canalFilter, _ error) {
	for _, pattern := range patternsOf(text) {
		compiled, err := regexp2.Compile(`\A(?:`+pattern+`)\z`, filterOptions|regexp2.IgnoreCase)
		if err != nil {
			return nil, fmt.Errorf("the Canal client's filter: %w", err)
		}
		compiled.MatchTimeout = matchTimeout
		filter = append(filter, compiled)
	}
	return filter, nil
}

func (f canalFilter) matches(table model.Name) (bool, error) {
	for _, pattern := range f {
		if found, err := pattern.MatchString(table.String()); err != nil {
			return false, fmt.Errorf("the Canal client's filter takes over %s for the table %s: subscribe with a simpler one", matchTimeout, table)
		} else if found {
			return true, nil
		}
	}
	return len(f) == 0, nil
}

// newEntryStream leaves a table's changes out only while the filter's consumer is there. The next may want them.
func newEntryStream(to *mailbox, filter canalFilter) *message.EntryStream {
	verdicts := map[model.Name]bool{} // the stream's calls do not overlap
	return message.NewEntryStream(to, func(ctx context.Context, table model.Name) (wanted bool, err error) {
		wanted, known := verdicts[table]
		if !known {
			if wanted, err = filter.matches(table); err != nil {
				return false, err
			} else if len(verdicts) == maxVerdicts {
				clear(verdicts)
			}
			verdicts[table] = wanted
		}
		if wanted {
			return true, nil
		}
		return false, to.awaitAttended(ctx)
	})
}
