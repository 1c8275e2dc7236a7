package cutover

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"binraft/applier/check"
	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/cutover/switcher"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/preflight"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/applier/rules"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
)

// requireSupported refuses the kinds of job that cannot be cut over.
func requireSupported(job *jobfile.Job) error {
	for _, target := range job.Targets {
		if url := target.Shards[0]; !url.Can.Cutover {
			return fmt.Errorf("%s is not MySQL: only a job whose targets all are can be cut over", url)
		}
	}
	if job.Mode == jobfile.ModeFull {
		return errors.New("a job that only copies cannot be cut over: it needs source.binlog, and mode all or incremental")
	}
	return nil
}

// inspection is one preflight: what the sources and targets have, what the shards are to get, and all that stands in the way.
type inspection struct {
	job       *jobfile.Job
	options   Options
	created   map[string]string
	omissions []checkpoint.Omission

	inventories []*inventory
	shards      []*shard
	definers    map[*shard][]definer
	// unlisted has the kinds of object that a source's account cannot list.
	unlisted []unlisted
	leftOut  []string
	accounts Accounts

	report grants.Report
	// possible has the grants that may turn out to be needed. They are listed only along with others.
	possible map[*grants.Account][]grants.Need
	// lacking tells that the report names objects that a shard would miss.
	lacking bool
}

type unlisted struct{ schema, kind string }

func (v *inspection) mayRequire(account *grants.Account, needs ...grants.Need) {
	v.possible[account] = append(v.possible[account], needs...)
}

// preflight reports at once all that is missing on the sources and the targets, and otherwise plans what the shards
// are to get. It changes nothing, and is repeated after each check, as tables and objects may have come meanwhile.
func (c *cutover) preflight(ctx context.Context) error {
	v := &inspection{job: c.job, options: c.options, created: c.created, definers: map[*shard][]definer{}, possible: map[*grants.Account][]grants.Need{}}
	v.report.Note(switcher.Check(ctx, c.options.Switch))
	state, err := check.JobState{}, c.openErr
	if err == nil {
		state, err = c.checker.JobState(ctx)
	}
	v.omissions = state.Omissions
	v.report.Note(err)
	// A job that has not begun will be run by the cutover.
	attempt := preflight.Attempt{Job: c.job, CheckpointErr: err, Log: c.log}
	maps.Copy(v.possible, attempt.ForCutover(ctx, state.Phase == "", &v.report))
	for place, g := range c.gates {
		in := &inventory{url: g.url}
		if in.selection, err = rules.New(ctx, c.job, place); err != nil {
			return err
		}
		defer in.selection.Close()
		if c.openErr == nil {
			c.checker.CopyMatching(place, in.selection)
		}
		if place < len(state.Lineages) {
			in.working = state.Lineages[place].Working
			in.selection.Hide(in.working)
		}
		v.report.Note(withSession(ctx, g.url, func(conn *client.Bulk) error { return v.inspectSource(ctx, conn, in, place) }))
	}
	for t, target := range c.job.Targets {
		first := len(v.shards)
		for number, url := range target.Shards {
			v.report.Note(withSession(ctx, url, func(conn *client.Bulk) error {
				return v.inspectShard(conn, &shard{target: t, number: number, url: url})
			}))
		}
		v.requireDistinctIDs(v.shards[first:])
	}
	v.requireNamedExist()
	v.requireNamedAccountsExist()
	if err := ctx.Err(); err != nil {
		return err
	}
	c.shards, c.result.LeftOut, c.inventories = v.shards, v.leftOut, v.inventories
	if v.report.Empty() {
		c.noteAccounts(v.accounts)
	}
	return v.result()
}

func (v *inspection) result() error {
	if v.report.Empty() {
		return nil
	}
	if v.report.LacksPrivileges() {
		for account, needs := range v.possible {
			v.report.Require(account, needs...)
		}
	}
	if v.lacking {
		return fmt.Errorf("the job cannot be cut over yet:%w\n%s", v.report.Err(), leaveOutAdvice)
	}
	return fmt.Errorf("the job cannot be cut over yet:%w\nNothing was switched", v.report.Err())
}

func (v *inspection) inspectSource(ctx context.Context, conn *client.Bulk, in *inventory, place int) error {
	v.report.Note(requirePrimary(ctx, conn, v.job.Sources[place]))
	if err := in.read(conn); err != nil {
		return err
	}
	v.inventories = append(v.inventories, in)
	v.requireOfSource(in)
	in.accounts = v.readAccounts(conn, in.server)
	triggers, tables := in.schemaChanges()
	tables = slices.DeleteFunc(tables, func(name model.Name) bool { return slices.Contains(v.options.LeaveOut, name.String()) })
	const underWay = "an online schema change is under way on %s, or has left %s behind: let it end, or drop that"
	for _, name := range triggers {
		v.report.Refuse(underWay, in.url, "the trigger "+name.String())
	}
	for _, name := range tables {
		v.report.Refuse(underWay+". If the table is the application's own, name it in --leave-out", in.url, "the table "+name.String())
	}
	for _, name := range in.ghosts() {
		v.report.Refuse(underWay+". If the table is the application's own, name it under `tables`, as the job does not copy it", in.url, "the table "+name.String())
	}
	return v.planSchedule(conn, in)
}

func (v *inspection) inspectShard(conn *client.Bulk, s *shard) (err error) {
	if s.server, err = describe(conn); err != nil {
		return err
	}
	v.shards = append(v.shards, s)
	if access, err := conn.Access(); err != nil {
		return err
	} else if access.ReadOnly {
		v.report.Refuse("%s is read-only, so the application could not write there: SET GLOBAL read_only = OFF", s.url)
	}
	schemas := map[string]bool{}
	for _, in := range v.inventories {
		for _, object := range in.objects {
			schemas[in.placed(object, s.url).Schema] = true
		}
	}
	var has existing
	if has.objects, err = catalog.Objects(conn, func(schema string) bool { return schemas[schema] }); err != nil {
		return err
	}
	if has.tables, err = listTables(conn); err != nil {
		return err
	}
	for _, in := range v.inventories {
		v.requireOfTarget(in, s)
		v.planObjects(in, s, has)
	}
	v.planAccounts(conn, s, has)
	// Through a proxy, the job does not heed the lock that keeps it from firing the triggers.
	if s.triggers != nil && !v.job.Checkpoint.IsZero() {
		if id, err := conn.Value("CONNECTION_ID()"); err != nil {
			return err
		} else if id != fmt.Sprint(conn.ID()) {
			v.report.Refuse("%s is a proxy, so the job could not be kept from firing triggers there: give the server's own address, "+
				"or name the triggers in --leave-out and create them in --switch", s.url)
		}
	}
	for _, e := range s.events {
		if err := conn.Exec(e.zoneSQL()); client.Retryable(err) {
			return err
		} else if err != nil {
			v.refuseMissing(s, e.Object, fmt.Sprintf("%v; load the time zone tables there", err))
		}
	}
	return v.tryDefiners(conn, s)
}

// mergedOn tells of each table of a shard whether several of the sources' tables are routed to it.
func (v *inspection) mergedOn(s *shard) map[model.Name]bool {
	merged := map[model.Name]bool{}
	for _, in := range v.inventories {
		for _, route := range in.routes {
			name := s.url.Place(route.To.Name)
			_, merged[name] = merged[name]
		}
	}
	return merged
}

// requireNamedExist refuses a typing error in Options.LeaveOut, where the accounts see enough to tell one.
func (v *inspection) requireNamedExist() {
	if v.unlisted != nil || len(v.inventories) < len(v.job.Sources) {
		return
	}
	for _, pattern := range v.options.LeaveOut {
		if !slices.ContainsFunc(v.inventories, func(in *inventory) bool {
			_, shadows := in.schemaChanges()
			return slices.ContainsFunc(in.schemas, func(schema string) bool { return pattern == schema+".*" }) ||
				slices.ContainsFunc(in.objects, func(o catalog.Object) bool { return matchesLeaveOut(pattern, o.Name) }) ||
				slices.ContainsFunc(shadows, func(name model.Name) bool { return pattern == name.String() })
		}) {
			v.report.Refuse("--leave-out %q names no view, routine, trigger or event in the job's schemas: give SCHEMA.NAME or SCHEMA.*", pattern)
		}
	}
}
