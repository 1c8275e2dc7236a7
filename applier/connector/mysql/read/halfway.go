package read

import (
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"binraft/applier/model"
)

// halfway guesses a bound between two others, or returns nil.
func (k *key) halfway(first, last bound) bound {
	for i := range first {
		if first[i] == last[i] {
			continue
		}
		guess, ok := between(k.parts[i].Column, first[i], last[i])
		if !ok {
			return nil
		} else if guess == first[i] { // the two are neighbours
			guess = last[i]
		}
		return append(slices.Clone(first[:i]), guess)
	}
	return nil
}

// between guesses a value of the column about halfway between two others.
func between(c *model.Column, a, b string) (guess string, ok bool) {
	switch c.Class() {
	case model.Integer, model.Decimal, model.Bit, model.Year, model.Enum, model.Set:
		x, xOK := new(big.Rat).SetString(a)
		y, yOK := new(big.Rat).SetString(b)
		if !xOK || !yOK {
			return "", false
		}
		return x.Add(x, y).Quo(x, big.NewRat(2, 1)).FloatString(c.Scale), true
	case model.Float, model.Double:
		x, _ := strconv.ParseFloat(a, 64)
		y, _ := strconv.ParseFloat(b, 64)
		return strconv.FormatFloat(x/2+y/2, 'g', -1, 64), true
	case model.Date, model.DateTime, model.Timestamp:
		layout := "2006-01-02 15:04:05.000000"[:len(a)]
		x, xErr := time.Parse(layout, a)
		y, yErr := time.Parse(layout, b)
		if xErr != nil || yErr != nil {
			return max(a, b)[:len("2006")] + "-01-01", a[:len("2006")] != b[:len("2006")] && min(a, b) < "0001"
		}
		return time.UnixMicro((x.UnixMicro() + y.UnixMicro()) / 2).UTC().Format(layout), true
	case model.Binary:
		return string(middle([]byte(a), []byte(b))), true
	case model.Text:
		return betweenTexts(c, a, b)
	}
	return "", false
}

// betweenTexts takes a collation for the order of code points, less case if it ignores that.
func betweenTexts(c *model.Column, a, b string) (string, bool) {
	if !strings.HasPrefix(c.Charset, "utf8") {
		// In other character sets it goes by the leading ASCII. The wide ones have none.
		isOther := func(r rune) bool { return r == 0 || r >= utf8.RuneSelf }
		for _, text := range [...]*string{&a, &b} {
			if end := strings.IndexFunc(*text, isOther); end >= 0 {
				*text = (*text)[:end]
			}
		}
	}
	if strings.HasSuffix(c.Collation, "_ci") {
		a, b = strings.Map(unicode.ToLower, a), strings.Map(unicode.ToLower, b)
	}
	if a == b || c.Charset == "ucs2" || strings.HasPrefix(c.Charset, "utf16") || c.Charset == "utf32" {
		return "", false
	}
	guess := middle([]rune(a), []rune(b))
	// Collations agree on the order of digits and letters, and not on where other signs go.
	if last := &guess[len(guess)-1]; *last > '9' && *last < 'a' && !unicode.IsLetter(*last) || strings.HasSuffix(c.Collation, "_ci") && unicode.IsUpper(*last) {
		*last = 'a'
	}
	return string(guess), true
}

// middle returns what two different sequences share, and one more element that sets the greater apart.
func middle[E byte | rune](a, b []E) []E {
	if slices.Compare(a, b) > 0 {
		a, b = b, a
	}
	i := 0
	for i < len(a) && a[i] == b[i] {
		i++
	}
	if i < len(a) {
		b[i] -= (b[i] - a[i]) / 2
	}
	return b[:min(i+1, len(b))]
}
