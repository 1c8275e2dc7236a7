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
)

// An event runs on one side only: after the switch the source's is disabled, and then the target's is created or enabled.

// eventState matches the state in what SHOW CREATE EVENT prints.
var eventState = regexp.MustCompile(`(?s)^(.*? ON COMPLETION (?:NOT )?PRESERVE )(?:ENABLE|DISABLE(?: ON SLAVE| ON REPLICA)?)`)

func asEnabled(sql string) string { return eventState.ReplaceAllString(sql, "${1}ENABLE") }

// planSchedule lists the events that a source is to stop running, and requires what that takes.
func (v *survey) planSchedule(conn *client.Bulk, in *inventory) error {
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
	return insist(conn, fmt.Sprintf("ALTER DEFINER = %s@%s EVENT %s %s", definer[1], definer[2], object.Name.Quoted(), state))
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
	return with(ctx, g.url, func(conn *client.Bulk) error {
		if err := insist(conn, "INSERT INTO "+g.table()+" VALUES ('events', '', FALSE, "+client.Quote(string(text))+")"); err != nil {
			return err
		}
		return setEvents(conn, events, "DISABLE")
	})
}

// resumeEvents undoes stopEvents. It uses a session of its own, whose settings it changes.
func (g gate) resumeEvents(ctx context.Context) error {
	return with(ctx, g.url, func(conn *client.Bulk) error {
		text, err := conn.Value("(SELECT carried FROM " + g.table() + " WHERE id = 'events')")
		if catalog.IsMissing(err) {
			return nil
		} else if err != nil || text == "" {
			return err
		}
		var events []model.Name
		if err := json.Unmarshal([]byte(text), &events); err != nil {
			return err
		}
		return setEvents(conn, events, "ENABLE")
	})
}

// moveEvents comes after the switch.
func (c *cutover) moveEvents(ctx context.Context) (failures error) {
	ctx, cancel := context.WithTimeout(ctx, thawLimit)
	defer cancel()
	for place, g := range c.gates {
		if err := g.stopEvents(ctx, c.running[place]); err != nil {
			failures = errors.Join(failures, fmt.Errorf("disable the events %v on %s yourself: %w", c.running[place], g.url, err))
		}
	}
	for _, s := range c.shards {
		if failures = errors.Join(failures, c.createEvents(ctx, s)); s.dormant == nil {
			continue
		}
		if err := with(ctx, s.url, func(conn *client.Bulk) error { return setEvents(conn, s.dormant, "ENABLE") }); err != nil {
			failures = errors.Join(failures, fmt.Errorf("enable the events %v on %s yourself: %w", s.dormant, s.url, err))
		}
	}
	return failures
}
