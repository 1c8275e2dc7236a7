package files

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"

	"binraft/applier/endpoint"
)

// delimiters are those that a CSV may have.
const delimiters = ",;\t|"

const noHeader = -1

// options are a URL's query. A zero field leaves the matter to the file.
type options struct {
	schema    string
	encoding  encoding.Encoding
	delimiter byte
	header    int // its line, or noHeader
	null      *string
	ignore    []string // patterns of names
	// Each of these is one of its option's words.
	guard, emptyRows, dates, decimal, binary string
	types, timestamps, decimals              string
	// datesIn and numbersIn are the notations that dates and decimal name.
	datesIn, numbersIn notation
}

// parseOptions refuses an option that the URL's format does not take as a source, or as a target.
func parseOptions(url endpoint.URL, isTarget bool) (o options, err error) {
	known := map[string][]string{
		formatCSV:     {"schema", "ignore", "encoding", "dates", "decimal", "binary", "delimiter", "header", "null", "empty_rows", "guard"},
		formatJSONL:   {"schema", "ignore", "encoding", "dates", "decimal", "binary"},
		formatParquet: {"schema", "ignore"},
	}[url.Scheme]
	if isTarget {
		known = map[string][]string{formatCSV: {"delimiter", "guard"}, formatJSONL: {"decimals"}, formatParquet: {"types", "timestamps"}}[url.Scheme]
	}
	for _, key := range slices.Sorted(maps.Keys(url.Query)) {
		switch {
		case !slices.Contains(known, key):
			err = fmt.Errorf("it is not one of %s", strings.Join(known, ", "))
		case len(url.Query[key]) > 1:
			err = errors.New("give it once")
		default:
			err = o.set(key, url.Query.Get(key))
		}
		if err != nil {
			return o, fmt.Errorf("option %.40q of %s: %w", key, url, err)
		}
	}
	named := map[string]notation{"point": pointOrDMY, "dmy": pointOrDMY, "comma": commaOrMDY, "mdy": commaOrMDY}
	o.datesIn, o.numbersIn = named[o.dates], named[o.decimal]
	return o, nil
}

func (o *options) set(key, value string) (err error) {
	choose := func(field *string, words ...string) error {
		if *field = strings.ToLower(value); !slices.Contains(words, *field) {
			return fmt.Errorf("want %s", strings.Join(words, " or "))
		}
		return nil
	}
	switch key {
	case "schema":
		o.schema = value
	case "ignore":
		o.ignore = strings.Split(value, ",")
		for _, pattern := range o.ignore {
			if _, err := path.Match(pattern, ""); err != nil {
				return errors.New("want names or patterns with commas between them, such as old,*.xlsx")
			}
		}
	case "null":
		o.null = &value
	case "guard":
		return choose(&o.guard, "on", "off")
	case "empty_rows":
		return choose(&o.emptyRows, "skip", "keep")
	case "dates":
		return choose(&o.dates, "dmy", "mdy")
	case "decimal":
		return choose(&o.decimal, "point", "comma")
	case "binary":
		return choose(&o.binary, "escaped", "text")
	case "decimals":
		return choose(&o.decimals, "number", "string")
	case "types":
		return choose(&o.types, "portable", "native")
	case "timestamps":
		return choose(&o.timestamps, "int64", "int96")
	case "encoding":
		if o.encoding, err = htmlindex.Get(value); err != nil {
			return errors.New("want a name such as windows-1252, gbk, shift_jis or utf-16le")
		} else if o.encoding == unicode.UTF8 {
			o.encoding = nil
		}
	case "delimiter":
		if value == "tab" {
			value = "\t"
		}
		if len(value) != 1 || !strings.Contains(delimiters, value) {
			return errors.New("want one of , ; | and tab")
		}
		o.delimiter = value[0]
	case "header":
		if value == "none" {
			o.header = noHeader
		} else if o.header, err = strconv.Atoi(value); err != nil || o.header < 1 {
			return errors.New("want the number of the header's line, or none")
		}
	}
	return nil
}
