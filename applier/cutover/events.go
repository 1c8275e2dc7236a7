package cutover

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/connector/mysql/write"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sqllex"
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

func (e event) zoneSQL() string { return "SET time_zone = " + sqllex.QuoteString(e.zone) }

// createEvents goes on after one that fails.
func (c *cutover) createEvents(ctx context.Context, s *shard) (failures error) {
	for _, e := range s.events {
		err := withSession(ctx, s.url, func(conn *client.Bulk) error {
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

// An event runs on one side only: after the switch the source's is disabled, and then the target's is created or enabled.

// eventState matches the state in what SHOW CREATE EVENT prints.
var eventState = regexp.MustCompile(`(?s)^(.*? ON COMPLETION (?:NOT )?PRESERVE )(?:ENABLE|DISABLE(?: ON SLAVE| ON REPLICA)?)`)

func asEnabled(sql string) string { return eventState.ReplaceAllString(sql, "${1}ENABLE") }

// planSchedule lists the events that a source is to stop running, and requires what that takes.
func (v *inspection) planSchedule(conn *client.Bulk, in *inventory) error {
	on := &shard{url: in.url, server: in.server}
	for _, object := range in.objects {
		if object.Kind == "event" && in.events[object.Name].enabled && !v.leavesOut(object) {
			in.running = append(in.running, object.Name)
			v.noteDefiner(on, object, true)
		}
	}
	return v.tryDefiners(conn, on)
}

// setEvents gives the state ENABLE or DISABLE to those of the events that exist. It goes on after one that fails.
func setEvents(conn *client.Bulk, events []model.Name, state string) (failures error) {
	if len(events) == 0 {
		return nil
	}
	objects, err := catalog.Objects(conn, func(schema string) bool {
		return slices.ContainsFunc(events, func(name model.Name) bool { return name.Schema == schema })
	})
	if err != nil {
		return err
	}
	for _, object := range objects {
		if object.Kind == "event" && slices.Contains(events, object.Name) {
			if err := setEvent(conn, object, state); err != nil && client.ErrorCode(err) != mysql.ER_EVENT_DOES_NOT_EXIST {
				failures = errors.Join(failures, fmt.Errorf("%s: %w", label(object), err))
			}
		}
	}
	return failures
}

// setEvent keeps the event's definer and collation, which ALTER EVENT would take from the session.
func setEvent(conn *client.Bulk, object catalog.Object, state string) error {
	definer := definerClause.FindStringSubmatch(object.SQL)
	if definer == nil {
		return fmt.Errorf("its definition cannot be read: %s", object.Problem)
	}
	if err := write.EnterObject(conn, object); err != nil {
		return err
	}
	return execRetrying(conn, fmt.Sprintf("ALTER DEFINER = %s@%s EVENT %s %s", definer[1], definer[2], object.Name.Quoted(), state))
}

// stopEvents first lists the events in a row of the gate, for a thaw.
func (g gate) stopEvents(ctx context.Context, events []model.Name) error {
	if len(events) == 0 {
		return nil
	}
	text, err := json.Marshal(events)
	if err != nil {
		return err
	}
	return withSession(ctx, g.url, func(conn *client.Bulk) error {
		if err := execRetrying(conn, "INSERT INTO "+g.table()+" VALUES ('events', '', FALSE, "+sqllex.QuoteString(string(text))+")"); err != nil {
			return err
		}
		return setEvents(conn, events, "DISABLE")
	})
}

// resumeEvents undoes stopEvents. It uses a session of its own, whose settings it changes.
func (g gate) resumeEvents(ctx context.Context) error {
	return withSession(ctx, g.url, func(conn *client.Bulk) error {
		text, err := conn.Value("(SELECT carried FROM " + g.table() + " WHERE id = 'events')")
		if err != nil || text == "" {
			return ignoreMissing(err)
		}
		var events []model.Name
		if err := json.Unmarshal([]byte(text), &events); err != nil {
			return err
		}
		return setEvents(conn, events, "ENABLE")
	})
}

// moveEvents disables the events on the sources, and then creates or enables them on the targets. It comes after the switch.
func (c *cutover) moveEvents(ctx context.Context) (failures error) {
	ctx, cancel := context.WithTimeout(ctx, thawLimit)
	defer cancel()
	for place, g := range c.gates {
		if err := g.stopEvents(ctx, c.inventories[place].running); err != nil {
			failures = errors.Join(failures, fmt.Errorf("disable the events %v on %s yourself: %w", c.inventories[place].running, g.url, err))
		}
	}
	for _, s := range c.shards {
		if failures = errors.Join(failures, c.createEvents(ctx, s)); s.toEnable == nil {
			continue
		}
		if err := withSession(ctx, s.url, func(conn *client.Bulk) error { return setEvents(conn, s.toEnable, "ENABLE") }); err != nil {
			failures = errors.Join(failures, fmt.Errorf("enable the events %v on %s yourself: %w", s.toEnable, s.url, err))
		}
	}
	return failures
}
