package subscription

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"binraft/api/types"
	"binraft/applier/connector"
	"binraft/applier/endpoint"
	"binraft/applier/jobfile"
	"binraft/internal/channel/state"
	"binraft/internal/jobs/store"
)

// Prefix starts the name of each subscription's job and hold in the registry.
const Prefix = "subscription:"

const (
	maxRequestBytes = 64 << 10
	// workers is low, as the member has other work, and the one consumer limits the speed anyway.
	workers = 2
)

// spec is a subscription in the registry.
type spec struct {
	Request types.SubscriptionRequest `json:"request"`
	// Source is the request's URL without its secrets.
	Source string `json:"source"`
	// Consumer has the lease, if anyone does. A new leader starts the lease afresh.
	Consumer string        `json:"consumer,omitempty"`
	Lease    time.Duration `json:"lease,omitempty"`
	delivery
}

// delivery is the form that the latest consumer has asked for. A process serves only one.
type delivery struct {
	// Canal tells a client of Canal's protocol, which gets entries in place of the request's format.
	Canal bool `json:"canal,omitempty"`
	// CanalFilter is the latest that such a client has given. It narrows what only they get.
	CanalFilter string `json:"canal_filter,omitempty"`
}

func specOf(registry *state.Registry, name string) (s spec, err error) {
	job, exists := registry.Jobs[Prefix+name]
	if !exists {
		return s, types.NotFound("the cluster has no subscription named %.80q in this channel; `binraft subscription list` shows them", name)
	}
	return s, json.Unmarshal(job.Spec, &s)
}

func namesIn(registry *state.Registry) []string {
	return slices.Sorted(maps.Keys(store.Specs(registry, Prefix)))
}

// sameSettings compares two requests as JSON, since storing one removes the spaces from its rules.
func sameSettings(a, b types.SubscriptionRequest) bool {
	first, err1 := json.Marshal(a)
	second, err2 := json.Marshal(b)
	return err1 == nil && err2 == nil && bytes.Equal(first, second)
}

// sameRows tells whether a cursor of one request is also right for the other.
func sameRows(a, b types.SubscriptionRequest) bool {
	return slices.Equal(a.Tables, b.Tables) && slices.Equal(a.Exclude, b.Exclude) && a.Mode == b.Mode && a.StartFrom == b.StartFrom
}

// targetOf returns the job file's target. A request can set only its keys that shape messages.
func targetOf(request types.SubscriptionRequest) (map[string]any, error) {
	var given map[string]json.RawMessage
	if len(request.Options) > 0 && json.Unmarshal(request.Options, &given) != nil {
		return nil, types.Invalid(`field "options": want an object, such as {"time_zone": "Asia/Shanghai"}`)
	}
	var known []string
	for option := range reflect.TypeFor[endpoint.MessageOptions]().Fields() {
		known = append(known, option.Tag.Get("json"))
	}
	target := map[string]any{"url": "stdout:"}
	for key, value := range given {
		if target[key] = value; !slices.Contains(known, key) {
			return nil, types.Invalid(`field "options": the key %.80q is unknown; the keys are %s`, key, strings.Join(known, ", "))
		}
	}
	if request.Format != "" {
		target["format"] = request.Format
	}
	return target, nil
}

// jobOf checks a request as the job file that it is a part of. The job's binlog URL has yet to be replaced.
func jobOf(name string, request types.SubscriptionRequest) (*jobfile.Job, error) {
	if scheme, _, found := strings.Cut(request.Source.URL, "://"); !found || !connector.Find(scheme).Can.Binlog {
		return nil, types.Invalid(`field "source": want {"url": "mysql://USER:PASSWORD@HOST:PORT"}, a server that gives the table definitions`)
	}
	target, err := targetOf(request)
	if err != nil {
		return nil, err
	}
	request.Format, request.Options = "", nil
	text, err := json.Marshal(struct {
		types.SubscriptionRequest
		Name    string            `json:"name"`
		Source  map[string]string `json:"source"`
		Target  map[string]any    `json:"target"`
		Workers int               `json:"workers"`
	}{request, name, map[string]string{"url": request.Source.URL, "binlog": "mysql://member@127.0.0.1"}, target, workers})
	if err != nil {
		return nil, err
	}
	if len(text) > maxRequestBytes {
		return nil, types.Invalid("a subscription's settings are limited to %d KiB; use patterns for its tables", maxRequestBytes>>10)
	}
	// The member's environment is not the caller's to read.
	job, err := jobfile.Parse(text, "", func(string) (string, bool) { return "", false })
	if err != nil {
		return nil, types.Invalid("%v", err)
	}
	job.StateFile, job.RejectFile = "", "" // a subscription leaves no file on the member
	return job, nil
}
