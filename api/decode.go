package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/gin-gonic/gin"

	"binraft/api/types"
	"binraft/internal/suggest"
	"binraft/internal/units"
)

const (
	maxBodyBytes = 1 << 20
	bodyTimeout  = 30 * time.Second
)

// readBody fills the struct that into points to from the request's body.
func readBody(c *gin.Context, into any) error {
	// Ignoring "?dry_run=true" would make the change for real.
	if c.Request.URL.RawQuery != "" {
		return types.Invalid("this route takes no query parameters: send its fields as a JSON body")
	}
	if c.Request.ContentLength > maxBodyBytes {
		return refuseLargeBody(c)
	}
	// A writer without deadlines has no connection to hold open.
	controller := http.NewResponseController(c.Writer)
	_ = controller.SetReadDeadline(time.Now().Add(bodyTimeout))
	data, err := io.ReadAll(io.LimitReader(c.Request.Body, maxBodyBytes+1))
	if err != nil {
		return types.Invalid("the body was cut short after %d bytes", len(data))
	}
	if len(data) > maxBodyBytes {
		return refuseLargeBody(c)
	}
	_ = controller.SetReadDeadline(time.Time{})
	return decodeObject(data, into)
}

// refuseLargeBody first reads on for a moment. Closing on a client that is
// still sending resets the connection, and it would never see the reason.
func refuseLargeBody(c *gin.Context) error {
	if c.GetHeader("Expect") == "" {
		_ = http.NewResponseController(c.Writer).SetReadDeadline(time.Now().Add(time.Second))
		_, _ = io.CopyN(io.Discard, c.Request.Body, 16*maxBodyBytes)
	}
	return types.Errorf(http.StatusRequestEntityTooLarge, "the body is over the limit of 1 MiB")
}

// decodeObject reads one JSON object strictly; no text at all counts as {}.
// It goes field by field and words its own errors, because encoding/json's
// quote values, which may be passwords.
func decodeObject(data []byte, into any) error {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if len(bytes.TrimSpace(data)) == 0 {
		return nil
	}
	if !utf8.Valid(data) {
		return types.Invalid("the body is not UTF-8 text")
	}
	if err, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); ok {
		return types.Invalid("malformed JSON at offset %d of %d: want one complete object and nothing after it", err.Offset, len(data))
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	if token, err := dec.Token(); err != nil || token != json.Delim('{') {
		return types.Invalid("the body must be a JSON object")
	}
	if whole, is := into.(*json.RawMessage); is {
		*whole = data
		return nil
	}
	dec.DisallowUnknownFields()
	fields := fieldsByName(reflect.ValueOf(into).Elem())
	seen := map[string]bool{}
	for dec.More() {
		token, err := dec.Token()
		if err != nil {
			return types.Invalid("malformed JSON at offset %d", dec.InputOffset())
		}
		key, _ := token.(string)
		name := strings.ToLower(key)
		field, known := fields[name]
		if !known {
			return unknownField(key, slices.Sorted(maps.Keys(fields)))
		}
		if seen[name] {
			return types.Invalid("field %q is given twice", name)
		}
		seen[name] = true
		if dec.Decode(field.Addr().Interface()) != nil {
			return types.Invalid("field %q must be %s", name, describe(field.Type()))
		}
	}
	return nil
}

func fieldsByName(object reflect.Value) map[string]reflect.Value {
	fields := map[string]reflect.Value{}
	for i := range object.NumField() {
		name, _, _ := strings.Cut(object.Type().Field(i).Tag.Get("json"), ",")
		fields[name] = object.Field(i)
	}
	return fields
}

func unknownField(name string, known []string) error {
	if len(known) == 0 {
		return types.Invalid("unknown field %s: this route takes none", quote(name))
	}
	return types.Invalid("unknown field %s: did you mean %q? This route takes %s",
		quote(name), suggest.Nearest(name, known), strings.Join(known, ", "))
}

// describe says what JSON a field of type t takes.
func describe(t reflect.Type) string {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch t {
	case reflect.TypeFor[bool]():
		return "true or false"
	case reflect.TypeFor[uint32]():
		return fmt.Sprintf("a whole number from 0 to %d", ^uint32(0))
	case reflect.TypeFor[int64]():
		return "a whole number"
	case reflect.TypeFor[[]string]():
		return "a list of strings"
	case reflect.TypeFor[types.SubscriptionSource]():
		return "an object with only the string url"
	case reflect.TypeFor[units.Size]():
		return `a byte count or a size such as "20GiB"`
	case reflect.TypeFor[units.Duration]():
		return `a duration such as "168h" or "7d", or 0`
	case reflect.TypeFor[time.Time]():
		return `a time with its zone, such as "2026-01-31T08:00:00Z"`
	case reflect.TypeFor[types.TLS]():
		return "a mode, true or false, or an object with only the strings mode, ca, server_name, cert and key"
	}
	return "a " + t.Kind().String()
}
