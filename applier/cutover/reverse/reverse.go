// Package reverse lets one kind of job through the guards that a cutover leaves on its
// source: a job that brings each table's rows back from where the cutover moved them.
//
// The guards read a gate, a table in schema binraft. A guarded table's row there says where
// its copies are. A job that reads one of them adds a second row, its pass, when it starts.
package reverse

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"binraft/applier/endpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/applier/rules"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
	"binraft/internal/mysql/sqllex"
)

// GatePrefix starts the name of a gate.
const GatePrefix = "gate_"

// GateID ends the name of the gate that a cutover of the job puts on its source with that number.
func GateID(job string, place int) string { return ShortHash(job, fmt.Sprint(place)) }

// ShortHash makes an id of 16 hexadecimal digits. Such ids are stored on servers, so it must never change.
func ShortHash(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return fmt.Sprintf("%x", sum[:8])
}

// Move is what a gate's row says of its table, as JSON.
type Move struct {
	Table  model.Name `json:"table"`
	Copies []Copy     `json:"copies"`
}

// Copy is a table on a target of the cutover.
type Copy struct {
	Server uuid.UUID  `json:"server"`
	Table  model.Name `json:"table"`
}

// PassSQL computes the id of a pass from the id of a table's row and from an expression for the job's name.
func PassSQL(row, job string) string {
	return fmt.Sprintf("LEFT(SHA2(CONCAT(%s, %s), 256), 16)", sqllex.QuoteString(row), job)
}

// GrantSQL is the statement that gives a job its pass for one table.
func GrantSQL(gate, row, job string) string {
	return fmt.Sprintf("INSERT IGNORE INTO %s VALUES (%s, %s, FALSE, NULL)", gate, PassSQL(row, sqllex.QuoteString(job)), sqllex.QuoteString("pass of job "+job))
}

// Register gives a job the passes that are due to it on its targets, and takes away those of an earlier job of its name.
// selections has the rules for each source.
func Register(ctx context.Context, job *jobfile.Job, selections []*rules.Rules) error {
	r := registration{job: job, selections: selections, servers: make([]server, len(job.Sources))}
	for _, target := range job.Targets {
		for _, url := range target.Shards {
			if !url.Can.Cutover {
				continue
			}
			if err := r.on(ctx, url); err != nil {
				return fmt.Errorf("cannot read the guards of a cutover on %s: %w", url, err)
			}
		}
	}
	return nil
}

type registration struct {
	job        *jobfile.Job
	selections []*rules.Rules
	// servers has an entry for each source, which is filled in when a gate first needs it.
	servers []server
}

// server is a source. The transactions that it has tell that it has succeeded another in a failover.
type server struct {
	uuid     string
	executed gtid.Set
	// unreachable spares the gate's other tables the same wait.
	unreachable error
}

func (r *registration) on(ctx context.Context, url endpoint.URL) error {
	conn, err := client.ConnectBulk(ctx, url.Endpoints()[0])
	if err != nil {
		return err
	}
	defer conn.Quit()
	gates, err := conn.Query("SELECT table_name AS gate FROM information_schema.tables WHERE table_schema = " + sqllex.QuoteString(model.OwnSchema))
	if err != nil && !client.Retryable(err) {
		// A proxy may not answer this, and has no gates. Without a pass a write can only be refused.
		return nil
	}
	for i := 0; err == nil && i < len(gates); i++ {
		// The job's own gate is locked during its cutover, which waits for the job.
		if id, isGate := strings.CutPrefix(gates[i]["gate"], GatePrefix); isGate && !r.owns(id) {
			err = r.inGate(ctx, conn, url, model.Name{Schema: model.OwnSchema, Table: gates[i]["gate"]}.Quoted())
		}
	}
	return err
}

func (r *registration) owns(id string) bool {
	for place := range r.job.Sources {
		if id == GateID(r.job.Name, place) {
			return true
		}
	}
	return false
}

func (r *registration) inGate(ctx context.Context, conn *client.Bulk, url endpoint.URL, gate string) error {
	rows, err := conn.Query("SELECT id, carried FROM " + gate + " WHERE id NOT IN ('note', 'events') AND carried IS NOT NULL")
	if err != nil && !client.Retryable(err) {
		// The gate has gone, or is another account's.
		return nil
	}
	for i := 0; err == nil && i < len(rows); i++ {
		var move Move
		if err = json.Unmarshal([]byte(rows[i]["carried"]), &move); err != nil {
			break
		}
		var reverses bool
		if reverses, err = r.reverses(ctx, url, move); reverses {
			err = conn.Exec(GrantSQL(gate, rows[i]["id"], r.job.Name))
		} else if err == nil {
			err = r.revoke(conn, gate, rows[i]["id"])
		} else if has, _ := r.hasPass(conn, gate, rows[i]["id"]); has && client.Retryable(err) {
			// A job that follows the log must not depend on source.url, which a failover may have retired.
			err = nil
		}
	}
	return err
}

// revoke writes only where there is a pass, so that a job which has nothing to do with a gate needs no grant to change it.
func (r *registration) revoke(conn *client.Bulk, gate, row string) error {
	if has, err := r.hasPass(conn, gate, row); !has {
		return err
	}
	return conn.Exec("DELETE" + r.fromPass(gate, row))
}

func (r *registration) hasPass(conn *client.Bulk, gate, row string) (bool, error) {
	found, err := conn.Query("SELECT id" + r.fromPass(gate, row))
	return len(found) > 0, err
}

func (r *registration) fromPass(gate, row string) string {
	return " FROM " + gate + " WHERE id = " + PassSQL(row, sqllex.QuoteString(r.job.Name))
}

// reverses tells whether the job takes one of a table's copies to that table.
func (r *registration) reverses(ctx context.Context, url endpoint.URL, move Move) (bool, error) {
	for place, selection := range r.selections {
		copies := slices.DeleteFunc(slices.Clone(move.Copies), func(c Copy) bool {
			return !selection.Selects(c.Table) || !strings.EqualFold(url.Place(selection.Rename(c.Table)).String(), move.Table.String())
		})
		if len(copies) == 0 || !r.job.Sources[place].URL.Can.Cutover {
			continue
		}
		from, err := r.server(ctx, place)
		if err != nil {
			return false, err
		}
		if slices.ContainsFunc(copies, func(c Copy) bool { return c.Server.String() == from.uuid || !from.executed.OfUUID(c.Server).Empty() }) {
			return true, nil
		}
	}
	return false, nil
}

func (r *registration) server(ctx context.Context, place int) (server, error) {
	known := &r.servers[place]
	if known.uuid != "" || known.unreachable != nil {
		return *known, known.unreachable
	}
	conn, err := client.Connect(ctx, r.job.Sources[place].URL.Endpoints()[0])
	if known.unreachable = err; err != nil {
		return server{}, err
	}
	defer conn.Quit()
	if known.executed, err = conn.GTIDs("gtid_executed"); err == nil {
		known.uuid, err = conn.Value("@@server_uuid")
	}
	return *known, err
}
