package cutover

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/connector/mysql/write"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
)

func isRoutine(kind string) bool { return kind == "procedure" || kind == "function" }

// isNamed compares as MySQL does: the name of a routine or an event does not depend on its case.
func isNamed(o catalog.Object, kind string, name model.Name) bool {
	return o.Kind == kind && (o.Name == name || (isRoutine(kind) || kind == "event") && o.Name.Schema == name.Schema && strings.EqualFold(o.Name.Table, name.Table))
}

func indexOf(objects []catalog.Object, kind string, name model.Name) int {
	return slices.IndexFunc(objects, func(o catalog.Object) bool { return isNamed(o, kind, name) })
}

// existing is what a shard has already.
type existing struct {
	objects []catalog.Object
	tables  map[model.Name]bool
}

// planObjects decides for each object of a source whether a shard has it, is to get it, or would miss it.
func (v *inspection) planObjects(in *inventory, s *shard, has existing) {
	merged := v.mergedOn(s)
	for _, object := range in.objects {
		whyNotCopyable := "the target is sharded"
		if !v.job.Targets[s.target].Sharded {
			whyNotCopyable = in.whyNotCopyable(object, s.url, merged, has.tables)
		}
		found := indexOf(has.objects, object.Kind, in.placed(object, s.url))
		if found >= 0 {
			// The texts are expected to differ between versions, for an object that had to be rewritten, and for a view, whose text the server composes.
			exact := whyNotCopyable == "" && object.Kind != "view" && sameSeries(in.server.version, s.server.version)
			present := has.objects[found]
			runs := object.Kind == "event" && in.events[object.Name].enabled && !v.leavesOut(object)
			if runs {
				present.SQL = asEnabled(present.SQL)
			}
			if !mayDiffer(object, present, v.created[s.place(object)], exact, whyNotCopyable == "", v.omissions) {
				toEnable := present.SQL != has.objects[found].SQL
				if v.noteDefiner(s, present, toEnable); toEnable {
					s.toEnable = append(s.toEnable, present.Name)
				}
				if runs {
					v.requireScheduler(in, s)
				}
				continue
			}
		}
		if v.noteIfLeftOut(object) {
			continue
		}
		v.report.Require(s.server.account, needsToSee(object.Kind, in.placed(object, s.url).Schema)...)
		switch {
		case object.SQL == "":
			// Either the account lacks a grant, which the report has, or the object is broken.
			v.refuseMissing(s, object, object.Problem)
			v.expect(s, object.Name.Schema, object.Kind)
		case found >= 0 && has.objects[found].SQL == "":
			v.refuseMissing(s, object, "the target has one, which cannot be compared: "+has.objects[found].Problem)
		case found >= 0:
			v.refuseMissing(s, object, "the target has another definition, which may be an older form; drop that, or check it and name it in --leave-out")
		case whyNotCopyable != "":
			v.refuseMissing(s, object, "the target's tables are not the source's, so it cannot be copied: "+whyNotCopyable)
		default:
			v.planCreation(in, s, object)
		}
	}
}

// planCreation plans to create an object, and requires what that takes.
func (v *inspection) planCreation(in *inventory, s *shard, object catalog.Object) {
	planned := slices.Concat(s.viewsAndRoutines, s.triggers)
	for _, e := range s.events {
		planned = append(planned, e.Object)
	}
	if i := indexOf(planned, object.Kind, object.Name); i >= 0 {
		if planned[i].SQL != object.SQL {
			v.refuseMissing(s, object, "the sources have different definitions of it")
		}
		return
	}
	switch object.Kind {
	case "trigger":
		s.triggers = append(s.triggers, object)
	case "event":
		e := in.eventFor(object, s)
		if s.events = append(s.events, e); e.enabled {
			v.requireScheduler(in, s)
		}
	default:
		s.viewsAndRoutines = append(s.viewsAndRoutines, object)
	}
	needs := needsToCreate(object.Kind, object.Name.Schema)
	if sql := strings.ToLower(object.SQL); object.Kind == "view" {
		for _, o := range in.objects {
			if o.Kind == "function" && mentions(sql, o.Name.Table) {
				needs = append(needs, grants.Need{Privilege: "EXECUTE", On: grants.Schema(o.Name.Schema), Reason: "to create views that call functions"})
			}
		}
	}
	v.report.Require(s.server.account, needs...)
	if object.Kind == "trigger" && !s.server.mayCreateTriggers() || object.Kind == "function" && !s.server.trustsCreators && !(s.server.mayCreateTriggers() && isSafeFunction.MatchString(object.SQL)) {
		v.report.Refuse(cannotCreate, s.url, "the source's triggers and functions")
	}
	v.noteDefiner(s, object, true)
}

func (v *inspection) requireScheduler(in *inventory, s *shard) {
	if in.server.runsEvents && !s.server.runsEvents {
		v.report.Refuse("%s does not run events, as the source does: SET GLOBAL event_scheduler = ON there, and keep it in its configuration", s.url)
	}
}

// isSafeFunction matches what SHOW CREATE FUNCTION prints for one that a server with a binary log takes from SUPER.
var isSafeFunction = regexp.MustCompile(`\n +(DETERMINISTIC|NO SQL|READS SQL DATA)\n`)

// mayDiffer tells whether the object that a shard has may not be the source's. created is the statement with which this cutover
// has made it, if it has. exact is set if equal objects have equal texts, and fits if the source's text would work on the shard.
func mayDiffer(object, present catalog.Object, created string, exact, fits bool, omissions []checkpoint.Omission) bool {
	plain := func(sql string) []string { return strings.Fields(withoutDefiner(sql)) }
	if object.SQL != "" && (slices.Equal(plain(object.SQL), plain(present.SQL)) || object.SQL == created) {
		return false
	}
	return exact || slices.ContainsFunc(omissions, func(o checkpoint.Omission) bool {
		return o.Unlisted || (o.Change || fits) && isNamed(object, o.Kind, o.Name)
	})
}

// sameSeries compares versions such as 8.4.2-log without their patch levels.
func sameSeries(a, b string) bool {
	x, y := strings.SplitN(a, ".", 3), strings.SplitN(b, ".", 3)
	return len(x) == 3 && len(y) == 3 && slices.Equal(x[:2], y[:2])
}

// place names an object on this shard.
func (s *shard) place(object catalog.Object) string {
	return fmt.Sprintf("%s on %s", label(object), s.url)
}

func createObject(conn *client.Bulk, object catalog.Object) error {
	if err := write.EnterObject(conn, object); err != nil {
		return err
	}
	run := func(sql string) error {
		return write.Respelling(sql, 0, object.SQLMode, func(sql string) error { return execRetrying(conn, sql) })
	}
	if object.Kind != "view" {
		return write.WithSchemaCollation(conn, object.Name.Schema, object.SchemaCollation, run, object.SQL)
	}
	return run(object.SQL)
}

// createViewsAndRoutines gives the shards the views and routines that the preflight has planned.
func (c *cutover) createViewsAndRoutines(ctx context.Context) error {
	var failures []error
	for _, s := range c.shards {
		err := withSession(ctx, s.url, func(conn *client.Bulk) error {
			for _, object := range s.viewsAndRoutines {
				switch err := createObject(conn, object); {
				case err == nil:
					c.log.Infof("created the %s", s.place(object))
					c.created[s.place(object)] = object.SQL
					add(&c.result.Created, label(object))
				case client.ErrorCode(err) == mysql.ER_SP_ALREADY_EXISTS || client.ErrorCode(err) == mysql.ER_TABLE_EXISTS_ERROR:
				case client.Retryable(err):
					return fmt.Errorf("cannot create the %s: %w", label(object), err)
				default:
					failures = append(failures, fmt.Errorf("- %s: %w", s.place(object), write.ExplainObject(object.Kind, err)))
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if failures != nil {
		return fmt.Errorf("the application would miss these after the switch:\n%w\n%s", errors.Join(failures...), leaveOutAdvice)
	}
	return nil
}

const leaveOutAdvice = "For each object, mend the cause, create it on the target yourself, or go on without it by --leave-out SCHEMA.NAME (or 'SCHEMA.*')"

func label(object catalog.Object) string { return object.Kind + " " + object.Name.String() }

// matchesLeaveOut tells whether an entry of Options.LeaveOut means an object.
func matchesLeaveOut(pattern string, name model.Name) bool {
	return pattern == name.String() || pattern == name.Schema+".*"
}

func (v *inspection) leavesOut(object catalog.Object) bool {
	return slices.ContainsFunc(v.options.LeaveOut, func(pattern string) bool { return matchesLeaveOut(pattern, object.Name) })
}

// noteIfLeftOut tells whether Options.LeaveOut names an object, and if so lists it as left out.
func (v *inspection) noteIfLeftOut(object catalog.Object) bool {
	named := v.leavesOut(object)
	if named {
		add(&v.leftOut, label(object)+": --leave-out names it")
	}
	return named
}

func (v *inspection) refuseMissing(s *shard, object catalog.Object, why string) {
	v.lacking = true
	v.report.Refuse("%s: %s", s.place(object), why)
}

// add appends an entry to a list that lacks it.
func add[T comparable](list *[]T, entry T) {
	if !slices.Contains(*list, entry) {
		*list = append(*list, entry)
	}
}
