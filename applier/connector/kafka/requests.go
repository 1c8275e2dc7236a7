package kafka

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"binraft/applier/endpoint"
)

// Each request has a key of its own and is written outside transactions, so that an operator need not take the runner's id.

// ReadRequests implements endpoint.RequestSlot.
func (j *journal) ReadRequests(ctx context.Context) ([]byte, error) {
	found, _, err := j.read(ctx, commitPatience)
	maps.DeleteFunc(found, func(key string, _ *kgo.Record) bool { return !strings.HasPrefix(key, requestPrefix) })
	if len(found) == 0 {
		return nil, err
	}
	var waiting []json.RawMessage
	for _, record := range slices.SortedFunc(maps.Values(found), func(a, b *kgo.Record) int { return cmp.Compare(a.Offset, b.Offset) }) {
		waiting = append(waiting, record.Value)
	}
	return json.Marshal(waiting)
}

// SwapRequests implements endpoint.RequestSlot. It writes only the difference, which holds whatever others have changed meanwhile.
func (j *journal) SwapRequests(ctx context.Context, was, next []byte) (bool, error) {
	var before, after []endpoint.ResyncRequest
	if len(was) == 0 {
		was = []byte("[]")
	}
	if err := cmp.Or(json.Unmarshal(was, &before), json.Unmarshal(next, &after)); err != nil {
		return false, err
	}
	lacks := func(list []endpoint.ResyncRequest, id string) bool {
		return !slices.ContainsFunc(list, func(other endpoint.ResyncRequest) bool { return other.ID == id })
	}
	var records []kgo.Record
	for _, request := range before {
		if lacks(after, request.ID) {
			records = append(records, j.record(requestPrefix+request.ID, nil))
		}
	}
	for _, request := range after {
		if lacks(before, request.ID) {
			text, _ := json.Marshal(request) // only text
			records = append(records, j.record(requestPrefix+request.ID, text))
		}
	}
	if err := j.ensure(ctx); err != nil {
		return false, err
	}
	err := j.classify(ctx, produce(ctx, j.client, records))
	return err == nil, err
}
