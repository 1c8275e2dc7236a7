// Package units reads and writes sizes and durations as flags, config files and REST calls spell them.
package units

import (
	"encoding/json"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Size is a count of bytes. JSON gives it as a number, and takes a number or
// text such as "20GiB".
type Size int64

// ParseSize reads a byte count with an optional unit: KiB, MiB, GiB and TiB
// are powers of 1024, and kB, MB, GB and TB powers of 1000.
func ParseSize(text string) (Size, error) {
	text = strings.TrimSpace(text)
	if n, err := strconv.ParseInt(text, 10, 64); err == nil && n >= 0 {
		return Size(n), nil
	}
	// humanize drops commas, which would read "1,5GiB" as 15 GiB.
	n, err := humanize.ParseBytes(text)
	if err != nil || n > math.MaxInt64 || strings.Contains(text, ",") {
		return 0, errors.New("want a byte count or a size such as 256MiB or 20GiB")
	}
	return Size(n), nil
}

// String gives the size exactly, in the largest binary unit that divides it.
func (s Size) String() string {
	unit := ""
	for _, next := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if s == 0 || s%1024 != 0 {
			break
		}
		s, unit = s/1024, next
	}
	return strconv.FormatInt(int64(s), 10) + unit
}

// UnmarshalJSON takes a number or a string.
func (s *Size) UnmarshalJSON(data []byte) error {
	return unmarshalUnit(data, s, ParseSize)
}

// Duration is a length of time. In JSON it is text such as "168h" or "7d".
type Duration time.Duration

// ParseDuration reads Go's durations, with days allowed in front: "90s",
// "168h", "7d", "1d12h". Only zero needs no unit, and none is negative.
func ParseDuration(text string) (Duration, error) {
	bad := errors.New("want a duration with its unit, such as 500ms, 30s, 168h or 7d")
	text = strings.TrimSpace(text)
	if strings.ContainsAny(text, "+-") {
		return 0, bad
	}
	var total time.Duration
	if days, rest, ok := strings.Cut(text, "d"); ok {
		hours, err := time.ParseDuration(days + "h")
		if err != nil || strings.Trim(days, "0123456789.") != "" || hours > math.MaxInt64/24 {
			return 0, bad
		}
		if total = 24 * hours; rest == "" {
			return Duration(total), nil
		}
		text = rest
	}
	d, err := time.ParseDuration(text)
	if err != nil || d > math.MaxInt64-total {
		return 0, bad
	}
	return Duration(total + d), nil
}

// String gives the duration without trailing zero units: "168h", not "168h0m0s".
func (d Duration) String() string {
	text := time.Duration(d).String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// MarshalJSON gives the duration as text.
func (d Duration) MarshalJSON() ([]byte, error) { return json.Marshal(d.String()) }

// UnmarshalJSON takes a string, or the number 0.
func (d *Duration) UnmarshalJSON(data []byte) error {
	return unmarshalUnit(data, d, ParseDuration)
}

func unmarshalUnit[T any](data []byte, into *T, parse func(string) (T, error)) error {
	text := string(data)
	if text == "null" {
		return nil
	}
	if strings.HasPrefix(text, `"`) {
		if err := json.Unmarshal(data, &text); err != nil {
			return err
		}
	}
	value, err := parse(text)
	if err == nil {
		*into = value
	}
	return err
}
