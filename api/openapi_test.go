package api

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/units"
)

type schema struct {
	Ref        string `yaml:"$ref"`
	Type       any    // a name, or a list of them
	Items      *schema
	Required   []string
	Properties map[string]schema
}

// payload is a request's body or a response.
type payload struct {
	Ref     string `yaml:"$ref"`
	Content map[string]struct{ Schema schema }
}

func (p payload) json() schema { return p.Content["application/json"].Schema }

type operation struct {
	ID            string `yaml:"operationId"`
	Security      *[]map[string][]string
	ChannelTokens string   `yaml:"x-channel-tokens"`
	Body          *payload `yaml:"requestBody"`
	Responses     map[string]payload
}

type description struct {
	Paths      map[string]map[string]yaml.Node
	Components struct {
		Responses map[string]payload
		Schemas   map[string]schema
	}
	operations map[string]operation // by "METHOD /path"
	prefixed   []string             // those that are also served under /channels/NAME
}

func servedDescription(t *testing.T) description {
	status, text := newMember(t).send(t, "GET", "/openapi.yaml", "")
	require.Equal(t, http.StatusOK, status)
	d := description{operations: map[string]operation{}}
	require.NoError(t, yaml.Unmarshal([]byte(text), &d))
	for route, methods := range d.Paths {
		_, ownServer := methods["servers"]
		delete(methods, "servers")
		delete(methods, "parameters")
		for method, node := range methods {
			var op operation
			require.NoError(t, node.Decode(&op))
			d.operations[strings.ToUpper(method)+" "+route] = op
			if !ownServer {
				d.prefixed = append(d.prefixed, strings.ToUpper(method)+" "+route)
			}
		}
	}
	return d
}

func TestOpenAPIHasExactlyTheRoutes(t *testing.T) {
	d := servedDescription(t)
	unprefixed, prefixed := allRoutes()
	assert.ElementsMatch(t, unprefixed, slices.Collect(maps.Keys(d.operations)))
	assert.ElementsMatch(t, prefixed, d.prefixed)
}

func TestOpenAPISaysWhichRoleAndChannelEachRouteNeeds(t *testing.T) {
	for route, op := range servedDescription(t).operations {
		require.NotNil(t, op.Security, route)
		described := right{channelTokens: op.ChannelTokens}
		if len(*op.Security) > 0 {
			described.role = strings.Join((*op.Security)[0]["token"], ",")
		}
		assert.Equal(t, rights()[route], described, route)
	}
}

// With the test above, this makes the author of each new route decide whether the read token may call it.
func TestOpenAPISaysWhichTokenEachRouteTakes(t *testing.T) {
	m := newLeader(t, withReadToken)
	for route, op := range servedDescription(t).operations {
		method, target, _ := strings.Cut(strings.NewReplacer("{name}", "heap", "{file}", "index.html").Replace(route), " ")
		public := op.Security != nil && len(*op.Security) == 0
		readable := public || op.Security != nil && slices.ContainsFunc(*op.Security, func(s map[string][]string) bool { return s["readToken"] != nil })
		status, _ := m.send(t, method, target, "")
		assert.Equal(t, public, status != http.StatusUnauthorized, "%s without a token: %d", route, status)
		status, _ = m.send(t, method, target, "", "Authorization", "Bearer read")
		assert.Equal(t, readable, status != http.StatusForbidden && status != http.StatusUnauthorized, "%s with the read token: %d", route, status)
		assert.True(t, isRead(method) || method == http.MethodOptions || !readable, route)
	}
}

// An operation has the name of the client.Client or client.Fleet method that calls it, whose signature gives its types.
func TestOpenAPIHasTheFieldsOfTheGoTypes(t *testing.T) {
	c := comparison{t: t, description: servedDescription(t), seen: map[string]bool{"Probe": true, "JobFile": true}}
	client := reflect.TypeFor[*apiclient.Client]()
	// These methods take the fields of their body one by one.
	bodies := map[string]reflect.Type{"SetHold": reflect.TypeFor[types.HoldRequest]()}
	for _, id := range []string{"RemoveMember", "ReplaceMember", "TransferLeader"} {
		bodies[id] = reflect.TypeFor[types.MemberRequest]()
	}
	for route, op := range c.operations {
		method, exists := client.MethodByName(op.ID)
		if !exists {
			method, exists = reflect.TypeFor[apiclient.Fleet]().MethodByName(op.ID)
		}
		if op.ID == "WhoAmI" { // only the console calls it
			method.Type, exists = reflect.TypeFor[func(context.Context) (types.Caller, error)](), true
		}
		reply := op.Responses["200"]
		if reply.Ref == "" {
			continue // not wrapped
		}
		require.True(t, exists, "%s: client.Client has no method %s", route, op.ID)
		data := reflect.TypeFor[string]()
		if method.Type.NumOut() == 2 {
			data = method.Type.Out(0)
		}
		c.compare(route, c.Components.Responses[path.Base(reply.Ref)].json().Properties["data"], data)

		body := bodies[op.ID]
		if last := method.Type.In(method.Type.NumIn() - 1); last.Kind() == reflect.Struct || last == reflect.TypeFor[json.RawMessage]() {
			body = last
		}
		if assert.Equal(t, body != nil, op.Body != nil, "whether %s has a body", route) && body != nil {
			c.compare(route, op.Body.json(), body)
		}
	}
	assert.ElementsMatch(t, slices.Collect(maps.Keys(c.Components.Schemas)), slices.Collect(maps.Keys(c.seen)), "the schemas, and those in use")
}

type comparison struct {
	description
	t    *testing.T
	seen map[string]bool
}

func (c comparison) compare(where string, s schema, goType reflect.Type) {
	if goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	if s.Ref != "" {
		where = path.Base(s.Ref)
		s, c.seen[where] = c.Components.Schemas[where], true
	}
	allowed, several := s.Type.([]any)
	if !several {
		allowed = []any{s.Type}
	}
	kind := jsonType(goType)
	if !assert.Contains(c.t, allowed, kind, "the type of %s", where) || goType == reflect.TypeFor[json.RawMessage]() {
		return
	}
	switch kind {
	case "array":
		require.NotNil(c.t, s.Items, where)
		c.compare(where, *s.Items, goType.Elem())
	case "object":
		var names []string
		for _, field := range reflect.VisibleFields(goType) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
				names = append(names, name)
				c.compare(where+"."+name, s.Properties[name], field.Type)
			}
		}
		assert.ElementsMatch(c.t, names, slices.Collect(maps.Keys(s.Properties)), "the fields of %s", where)
		assert.Subset(c.t, names, s.Required, where)
	}
}

func jsonType(goType reflect.Type) string {
	switch kind := goType.Kind(); {
	case kind == reflect.String, goType == reflect.TypeFor[time.Time](), goType == reflect.TypeFor[units.Duration]():
		return "string"
	case kind == reflect.Struct, goType == reflect.TypeFor[json.RawMessage]():
		return "object"
	case kind == reflect.Slice:
		return "array"
	case kind == reflect.Bool:
		return "boolean"
	case kind == reflect.Float64:
		return "number"
	case reflect.Int <= kind && kind <= reflect.Uint64:
		return "integer"
	}
	return goType.String()
}
