package message

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"binraft/applier/endpoint"
)

// The formats.
const (
	Canal    = "canal"
	Debezium = "debezium"
	Maxwell  = "maxwell"
)

// Options say how messages are made.
type Options struct {
	// Format is Canal if empty.
	Format string
	// Name is the job's, and stands where Debezium has its topic prefix.
	Name string
	endpoint.MessageOptions
	// Partitioned is for a target that keeps order only for each key. Messages get keys,
	// and an update that changes the key becomes a delete and an insert in every format.
	Partitioned bool
	// MaxBytes, if set, makes a row bad whose message is larger, keys and ID included.
	MaxBytes int
}

// OptionsOf returns the options that a job file gives a target.
func OptionsOf(settings endpoint.WriterSettings) Options {
	options := Options{Format: settings.Options.Format, Name: settings.Job, MessageOptions: settings.Options.MessageOptions}
	options.TimeZone = cmp.Or(options.TimeZone, settings.Zone)
	return options
}

// settings are Options with their defaults filled in.
type settings struct {
	Options
	format format
	// ddl tells that statements get messages, and tombstones that one follows each delete with a key.
	ddl, tombstones bool
	// skipped has Debezium's letters for the kinds of change that are left out.
	skipped string
}

// KeySettings names those that shape the keys of messages.
func (s *settings) KeySettings() string {
	d, is := s.format.(debezium)
	if !is {
		return "format: " + cmp.Or(s.Format, Canal)
	}
	return fmt.Sprintf("format: debezium, schema: %t, decimal.handling.mode: %s, bigint.unsigned.handling.mode: %s", d.schema, d.decimals, cmp.Or(s.UnsignedHandling, "long"))
}

// settle fills in the defaults. sweeps tells that the sink is a Sweeper.
func (o Options) settle(sweeps bool) (*settings, error) {
	s := &settings{Options: o}
	var err error
	if s.skipped, err = endpoint.ParseSkipped(o.SkippedOperations); err != nil {
		return nil, err
	}
	switch {
	case strings.Contains(s.skipped, "t"):
		s.Truncate = endpoint.TruncateSkip
	case o.Truncate == "" && sweeps && o.SkippedOperations == "":
		s.Truncate = endpoint.TruncateDeletes
	case o.Truncate == "":
		s.Truncate = endpoint.TruncateMessage
	case o.Truncate == endpoint.TruncateDeletes && !sweeps:
		return nil, errors.New("this target cannot be read for the rows to delete: say truncate: message or skip")
	}
	switch o.Format {
	case Canal, "":
		zone, err := endpoint.ParseZone(o.TimeZone)
		if err != nil {
			return nil, fmt.Errorf("the host's time zone is %q, so give the target a time_zone: %w", o.TimeZone, err)
		}
		s.format, s.ddl = canal{zone: zone}, !o.FilterDDL
	case Debezium:
		// Without its schema, nothing tells the scale of a precise decimal.
		decimals := cmp.Or(o.DecimalHandling, decimalString)
		if o.Schema {
			decimals = cmp.Or(o.DecimalHandling, decimalPrecise)
		}
		s.format = debezium{name: o.Name, schema: o.Schema, decimals: decimals, preciseUnsigned: o.UnsignedHandling == decimalPrecise}
		s.ddl, s.tombstones = o.SchemaChanges == nil || *o.SchemaChanges, o.Tombstones == nil || *o.Tombstones
	case Maxwell:
		s.format, s.ddl = maxwell{bootstrap: o.OutputBootstrap}, o.OutputDDL
	default:
		return nil, fmt.Errorf("format %q is unknown: use canal, debezium or maxwell", o.Format)
	}
	return s, nil
}
