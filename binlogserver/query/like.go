package query

import (
	"unicode/utf8"

	"binraft/internal/mysql/sqllex"
)

// like matches a LIKE pattern. Only the latest % is ever retried, so the time
// is at most the product of the lengths, and every step counts as work.
func (st *statement) like(subject, pattern value, escape byte) (bool, error) {
	s, p := collate(subject, pattern)
	var afterPercent, retry string
	sawPercent := false
	for s != "" {
		if err := st.spend(1); err != nil {
			return false, err
		}
		if p != "" && p[0] == '%' && escape != '%' {
			p = p[1:]
			sawPercent, afterPercent, retry = true, p, s
			continue
		}
		escaped := len(p) > 1 && p[0] == escape
		if escaped {
			p = p[1:]
		}
		want, have := firstCharacter(p), firstCharacter(s)
		switch {
		case want == have, want == "_" && !escaped:
			s, p = s[len(have):], p[len(want):]
		case sawPercent:
			retry = retry[len(firstCharacter(retry)):]
			s, p = retry, afterPercent
		default:
			return false, nil
		}
	}
	return p == "" || escape != '%' && sqllex.Span(p, func(c byte) bool { return c == '%' }) == len(p), nil
}

func firstCharacter(s string) string {
	_, size := utf8.DecodeRuneInString(s)
	return s[:size]
}
