package jobfile

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"binraft/applier/endpoint"
	"binraft/internal/units"
)

// Encode returns the job as a JSON job file that Parse reads back equal, in any
// folder and with no environment. It holds the job's secrets.
func (j *Job) Encode() ([]byte, error) {
	// Zero is not this key's default, so it is written. The default is left out, as a member of an older version lacks the key.
	job := struct {
		Job
		ResyncLimit *int `json:"resync_limit"`
	}{Job: *j}
	if j.ResyncLimit != defaultResyncLimit {
		job.ResyncLimit = &j.ResyncLimit
	}
	if job.Sources = slices.Clone(j.Sources); j.ImpliesBinlog() {
		for i := range job.Sources {
			job.Sources[i].Binlog = endpoint.URL{}
		}
	}
	data, err := marshal(job)
	if len(data) > MaxBytes {
		return nil, errTooLarge
	}
	return data, err
}

// RulesDigest tells whether the rules have changed. A key that a later version adds, and that they do not use, leaves it as it is.
func (j *Job) RulesDigest() string {
	sum := sha256.New()
	for _, r := range j.Rules {
		data, _ := marshal(r) // only text and numbers
		sum.Write(data)
	}
	return fmt.Sprintf("%.8x", sum.Sum(nil))
}

// marshal leaves out zero values, and doubles each $ so that no text is read back as a variable.
// Checkpoints store RulesDigest, so the bytes of a rule, with their order and escapes, must not change.
func marshal(value any) ([]byte, error) {
	return json.Marshal(value, json.OmitZeroStructFields(true), json.Deterministic(true),
		jsontext.EscapeForHTML(true), jsontext.EscapeForJS(true), jsontext.AllowInvalidUTF8(true),
		json.WithMarshalers(json.JoinMarshalers(
			json.MarshalToFunc(func(e *jsontext.Encoder, text string) error {
				return e.WriteToken(jsontext.String(strings.ReplaceAll(text, "$", "$$")))
			}),
			json.MarshalToFunc(func(e *jsontext.Encoder, url endpoint.URL) error { return json.MarshalEncode(e, url.Raw) }),
			json.MarshalToFunc(func(e *jsontext.Encoder, size units.Size) error { return json.MarshalEncode(e, int64(size)) }),
			json.MarshalToFunc(marshalTarget), json.MarshalToFunc(marshalColumns))))
}

func marshalTarget(e *jsontext.Encoder, t Target) error {
	if t.Sharded {
		return json.SkipFunc
	}
	return json.MarshalEncode(e, struct {
		URL endpoint.URL `json:"url"`
		endpoint.TargetOptions
	}{t.Shards[0], t.TargetOptions})
}

// marshalColumns writes one object, in the columns' order.
func marshalColumns(e *jsontext.Encoder, columns []ColumnRule) error {
	err := e.WriteToken(jsontext.BeginObject)
	for _, column := range columns {
		var value any = column
		if column.Expression == "" {
			value = nil
		} else if column.Type == "" {
			value = column.Expression
		}
		err = cmp.Or(err, e.WriteToken(jsontext.String(column.Name)), json.MarshalEncode(e, value))
	}
	return cmp.Or(err, e.WriteToken(jsontext.EndObject))
}
