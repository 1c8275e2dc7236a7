package subscription

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dlclark/regexp2"

	"binraft/api/types"
	"binraft/applier/connector/message"
	"binraft/applier/model"
)

const (
	maxFilterBytes = 64 << 10
	// matchTimeout ends a pattern that backtracks without end.
	matchTimeout = 5 * time.Second
	// maxVerdicts bounds the cache of a filter, as a source can make tables without end.
	maxVerdicts = 10_000
)

// CanalFilter is Canal's list of regular expressions. They are Perl's, with the lookaheads by which users leave tables out,
// and which Go's own lack. Without any, it lets all tables through.
type CanalFilter []*regexp2.Regexp

// ParseCanalFilter reads patterns between commas. Each must match all of "schema.table", in any letter case.
func ParseCanalFilter(text string) (filter CanalFilter, _ error) {
	if len(text) > maxFilterBytes {
		return nil, types.Invalid("the filter has %d bytes, and the limit is %d; use patterns for its tables", len(text), maxFilterBytes)
	}
	const options = regexp2.RE2 | regexp2.Singleline
	for pattern := range strings.SplitSeq(text, ",") {
		if pattern = strings.TrimSpace(pattern); pattern == "" {
			continue
		}
		// Alone first, or its parentheses could pair with those around it.
		compiled, err := regexp2.Compile(pattern, options)
		if err == nil {
			compiled, err = regexp2.Compile(`\A(?:`+pattern+`)\z`, options|regexp2.IgnoreCase)
		}
		if err != nil {
			return nil, types.Invalid("the filter's pattern %.80q is no regular expression: %.200s", pattern, err)
		}
		compiled.MatchTimeout = matchTimeout
		filter = append(filter, compiled)
	}
	return filter, nil
}

func (f CanalFilter) matches(table model.Name) (bool, error) {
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
func newEntryStream(to *mailbox, filter CanalFilter) *message.EntryStream {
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
