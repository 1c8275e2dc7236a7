package jobfile

import (
	"reflect"

	"binraft/applier/endpoint"
)

// checkMessageOptions follows the choice of the format.
func (t *Target) checkMessageOptions(f field) {
	for option := range reflect.TypeFor[endpoint.MessageOptions]().Fields() {
		key, format := f.key(option.Tag.Get("json")), option.Tag.Get("format")
		if key.given() && format != "" && format != t.Format {
			key.fail("this key is for format: %s", format)
		} else if key.given() && (t.Format == "" || t.Key != "") {
			key.fail("this key is for a target that takes messages: leave it out")
		}
	}
	_, err := endpoint.ParseZone(t.TimeZone)
	if f.key("time_zone").check(err); t.TimeZone == "Local" {
		f.key("time_zone").fail("name the zone, as the job may move to another host")
	}
	_, err = endpoint.ParseSkipped(t.SkippedOperations)
	f.key("skipped.operations").check(err)
	if t.SkippedOperations != "" && t.Truncate != "" {
		f.key("truncate").fail("skipped.operations also says what becomes of a truncate: give one of the two")
	} else if t.Truncate == endpoint.TruncateDeletes && !t.Can().ReadsBack {
		f.key("truncate").fail("a %s target cannot be read for the rows to delete: say message or skip", t.Shards[0].Scheme)
	}
}
