package cutover

import (
	"context"
	"errors"
	"fmt"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
)

// event is a scheduled event. A target gets it only after the switch: it would start to write there at once.
type event struct {
	catalog.Object
	// zone is the time zone of its schedule.
	zone    string
	enabled bool
}

// readEvents returns what catalog.Objects does not tell of each event.
func readEvents(conn *client.Bulk) (map[model.Name]event, error) {
	rows, err := conn.Query("SELECT event_schema AS s, event_name AS n, time_zone AS zone, status AS state FROM information_schema.events")
	events := map[model.Name]event{}
	for _, row := range rows {
		events[model.Name{Schema: row["s"], Table: row["n"]}] = event{zone: row["zone"], enabled: row["state"] == "ENABLED"}
	}
	return events, err
}

// eventFor returns an event of the inventory as a shard is to get it.
func (in *inventory) eventFor(object catalog.Object, s *shard) event {
	e := in.events[object.Name]
	if e.Object = object; e.zone == "SYSTEM" && in.server.zone != s.server.zone {
		e.zone = in.server.zone
	}
	return e
}

func (e event) zoneSQL() string { return "SET time_zone = " + client.Quote(e.zone) }

// createEvents goes on after one that fails.
func (c *cutover) createEvents(ctx context.Context, s *shard) (failures error) {
	for _, e := range s.events {
		err := with(ctx, s.url, func(conn *client.Bulk) error {
			if err := conn.Exec(e.zoneSQL()); err != nil {
				return err
			}
			return createObject(conn, e.Object)
		})
		if err == nil {
			add(&c.result.Created, label(e.Object))
		} else {
			failures = errors.Join(failures, fmt.Errorf("create the %s yourself, from SHOW CREATE EVENT on the source: %w", s.place(e.Object), err))
		}
	}
	return failures
}
