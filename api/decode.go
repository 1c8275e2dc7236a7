package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/gin-gonic/gin"
	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"binraft/api/types"
	"binraft/internal/suggest"
	"binraft/internal/text"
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
	data, err := readBytes(c)
	if err != nil {
		return err
	}
	c.Set(bodyKey, data)
	return decodeObject(data, into)
}

// readBytes returns the request's body, within the limits of size and time.
func readBytes(c *gin.Context) ([]byte, error) {
	if c.Request.ContentLength > maxBodyBytes {
		return nil, refuseLargeBody(c)
	}
	// Setting a deadline fails only for a writer that has no connection, which needs none.
	controller := http.NewResponseController(c.Writer)
	_ = controller.SetReadDeadline(time.Now().Add(bodyTimeout))
	data, err := io.ReadAll(io.LimitReader(c.Request.Body, maxBodyBytes+1))
	if err != nil {
		return nil, types.Invalid("the body was cut short after %d bytes", len(data))
	}
	if len(data) > maxBodyBytes {
		return nil, refuseLargeBody(c)
	}
	_ = controller.SetReadDeadline(time.Time{})
	return data, nil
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

// decodeObject reads one JSON object; no text at all counts as {}. It reads as encoding/json does, with names
// in any letter case, but refuses unknown and repeated fields. It words its own errors, because
// the libraries' quote values, which may be passwords.
func decodeObject(data []byte, into any) error {
	data, err := text.Decode(data)
	if err != nil {
		return types.Invalid("the body is not UTF-8 text")
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return nil
	}
	if err, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); ok {
		return types.Invalid("malformed JSON at offset %d of %d: want one complete object and nothing after it", err.Offset, len(data))
	}
	if jsontext.Value(data).Kind() != '{' {
		return types.Invalid("the body must be a JSON object")
	}
	if whole, is := into.(*json.RawMessage); is {
		*whole = data
		return nil
	}
	err = jsonv2.Unmarshal(data, into, jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false),
		jsonv2.RejectUnknownMembers(true), jsontext.AllowDuplicateNames(false), jsontext.AllowInvalidUTF8(false))
	if bad, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		if errors.Is(err, jsontext.ErrDuplicateName) {
			return types.Invalid("field %s is given twice", quote(strings.ToLower(strings.Join(slices.Collect(bad.JSONPointer.Tokens()), "."))))
		}
		// This is all that encoding/json's check of the syntax lets through.
		return types.Invalid("the body has half of a UTF-16 surrogate pair at offset %d", bad.ByteOffset)
	}
	if bad, ok := errors.AsType[*jsonv2.SemanticError](err); ok {
		for name := range bad.JSONPointer.Tokens() { // the first is the body's own field
			return badField(reflect.TypeOf(into).Elem(), name)
		}
	}
	return err
}

// badField explains why a request's field was refused: it has the wrong type, or is unknown.
func badField(request reflect.Type, name string) error {
	var known []string
	for _, field := range reflect.VisibleFields(request) {
		if field.Anonymous {
			continue
		}
		tag, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if strings.EqualFold(tag, name) {
			return types.Invalid("field %q must be %s", tag, describe(field.Type))
		}
		known = append(known, tag)
	}
	if len(known) == 0 {
		return types.Invalid("unknown field %s: this route takes none", quote(name))
	}
	slices.Sort(known)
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
	case reflect.TypeFor[int](), reflect.TypeFor[int64]():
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

// checkField requires a field. Like every check of a request, it names the field and
// never quotes its value, which may be a misplaced password.
func checkField(field, value string, check func(string) error) error {
	if value == "" {
		return types.Invalid("field %q is required", field)
	}
	if err := check(value); err != nil {
		return types.Invalid("field %q: %v", field, err)
	}
	return nil
}

// canonicalize is checkField that also puts the value in canonical form.
func canonicalize(field string, value *string, canonical func(string) (string, error)) error {
	return checkField(field, *value, func(given string) (err error) {
		*value, err = canonical(given)
		return err
	})
}

func canonicalizeOptional(field string, value *string, canonical func(string) (string, error)) error {
	if value == nil || *value == "" {
		return nil
	}
	return canonicalize(field, value, canonical)
}
