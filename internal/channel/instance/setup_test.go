package instance

import (
	"errors"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"binraft/internal/mysql/client"
)

func TestSettingsThatKeepAServerFromBeingPromoted(t *testing.T) {
	for want, c := range map[string]struct {
		variables client.Row
		channels  []client.Channel
		filters   client.BinlogFilters
	}{
		"binlog-ignore-db=tmp":     {filters: client.BinlogFilters{IgnoreDB: "tmp"}},
		"log_replica_updates":      {variables: client.Row{"log_replica_updates": "OFF"}},
		"replica_skip_errors=1062": {variables: client.Row{"slave_skip_errors": "1062"}},
		"event_scheduler=DISABLED": {variables: client.Row{"event_scheduler": "DISABLED"}},
		"replication filters":      {channels: []client.Channel{{Filtered: true}}},
		"SOURCE_DELAY":             {channels: []client.Channel{{Delayed: true}, {Name: FailoverChannel}}},
		"several sources":          {channels: []client.Channel{{}, {Name: "east"}}},
	} {
		variables := client.Row{"log_slave_updates": "ON", "slave_skip_errors": "OFF"}
		maps.Copy(variables, c.variables)
		reasons := unfitSettings(variables, c.channels, c.filters, true)
		assert.Len(t, reasons, 1, want)
		assert.Contains(t, strings.Join(reasons, ""), want)
	}
	assert.Empty(t, unfitSettings(client.Row{"log_slave_updates": "ON", "event_scheduler": "DISABLED"}, nil, client.BinlogFilters{}, false), "it has no events")
}

func TestOnlyLastingWaitsCountAsBlocked(t *testing.T) {
	const after = 5 * time.Second
	committing := session{state: "waiting for handler commit", age: time.Minute}
	assert.Empty(t, whatBlocks([]session{{state: "waiting for global read lock", age: time.Second}, {state: "executing", age: time.Hour}}, after))
	assert.Empty(t, whatBlocks([]session{committing}, after), "a long statement has just ended")
	assert.Contains(t, whatBlocks([]session{committing, committing}, after), "disk")
	assert.Contains(t, whatBlocks([]session{committing, committing, {state: "waiting for commit lock", age: time.Minute}}, after), "global read lock")
}

func TestErrorsLoseThePassword(t *testing.T) {
	assert.EqualError(t, withoutPassword(errors.New("The password provided for it's is too long"), "it's"), "The password provided for … is too long")
	plain := errors.New("Access denied")
	assert.Same(t, plain, withoutPassword(plain, "secret"))
}
