package cutover

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier"
	"binraft/applier/catalog"
	"binraft/applier/checkpoint"
	"binraft/applier/model"
	"binraft/applier/mysqlwrite"
	"binraft/applier/rules"
	"binraft/internal/source"
)

const seeRoutines = "grant it SHOW_ROUTINE on *.*, or SELECT on mysql.proc in MySQL 5.7"

// routineGrant is a line of SHOW GRANTS with which information_schema lists every routine.
var routineGrant = regexp.MustCompile("^GRANT .*\\b(ALL PRIVILEGES|SELECT|SHOW_ROUTINE)\\b.* ON (\\*\\.\\*|`mysql`\\.`proc`) TO ")

// inventory is what a source has besides tables, in the job's schemas.
type inventory struct {
	selection *rules.Rules
	objects   []catalog.Object
	// omissions are those of the whole job.
	omissions []checkpoint.Omission
}

func isRoutine(kind string) bool { return kind == "procedure" || kind == "function" }

// isNamed compares as MySQL does: the name of a routine does not depend on its case.
func isNamed(o catalog.Object, kind string, name model.Name) bool {
	return o.Kind == kind && (o.Name == name || isRoutine(kind) && o.Name.Schema == name.Schema && strings.EqualFold(o.Name.Table, name.Table))
}

func indexOf(objects []catalog.Object, kind string, name model.Name) int {
	return slices.IndexFunc(objects, func(o catalog.Object) bool { return isNamed(o, kind, name) })
}

// read lists a source's objects, and tells whether the account may have missed routines.
func (in *inventory) read(conn *source.Bulk) (blind bool, err error) {
	if in.objects, err = catalog.Objects(conn, in.selection.SelectsSchema); err != nil {
		return false, err
	}
	blind = true
	err = conn.Scan("SHOW GRANTS", func(columns [][]byte) error {
		blind = blind && !routineGrant.Match(columns[0])
		return nil
	})
	// The log has shown the job routines that the account does not see.
	for _, o := range in.omissions {
		if blind && isRoutine(o.Kind) && in.selection.SelectsSchema(o.Name.Schema) && indexOf(in.objects, o.Kind, o.Name) < 0 {
			in.objects = append(in.objects, catalog.Object{Kind: o.Kind, Name: o.Name, Problem: "the source's account does not see it; " + seeRoutines})
		}
	}
	return blind, err
}

// planObjects gives the targets the views and routines that they lack, plans their triggers,
// and refuses if an object that Options.LeaveOut does not name would be missing after the switch.
func (c *cutover) planObjects(ctx context.Context) error {
	omissions, err := c.checker.Omissions(ctx)
	if err != nil {
		return err
	}
	c.result.LeftOut, c.lacking = nil, nil
	unused := slices.Clone(c.options.LeaveOut)
	inventories := make([]inventory, len(c.job.Sources))
	for place, from := range c.job.Sources {
		in := &inventories[place]
		if in.selection, err = rules.New(ctx, c.job, place); err != nil {
			return err
		}
		defer in.selection.Close()
		in.omissions = omissions
		err := with(ctx, from.URL, func(conn *source.Bulk) error {
			blind, err := in.read(conn)
			warning := fmt.Sprintf("%s may have routines that its account does not see, and that the target lacks: %s", from.URL, seeRoutines)
			if err == nil && blind && add(&c.result.Warnings, warning) {
				c.log.Warn(warning)
			}
			return err
		})
		if err != nil {
			return err
		}
		for _, object := range in.objects {
			unused = slices.DeleteFunc(unused, func(pattern string) bool { return names(pattern, object.Name) })
		}
	}
	if len(unused) > 0 {
		return fmt.Errorf("--leave-out %q names no view, routine or trigger in the job's schemas: give SCHEMA.NAME or SCHEMA.*", unused[0])
	}
	for place := range inventories {
		c.planTriggers(place, inventories[place].objects)
		for _, s := range c.shards {
			if err := with(ctx, s.url, func(conn *source.Bulk) error { return c.supply(conn, s, &inventories[place]) }); err != nil {
				return err
			}
		}
	}
	for _, s := range c.shards {
		if err := with(ctx, s.url, func(conn *source.Bulk) error { return c.tryTriggers(conn, s) }); err != nil {
			return err
		}
	}
	if len(c.lacking) > 0 {
		return fmt.Errorf("the application would miss these after the switch:\n- %s\n"+
			"Mend each cause, create the object on the target yourself, or go on without it by --leave-out SCHEMA.NAME (or 'SCHEMA.*')", strings.Join(c.lacking, "\n- "))
	}
	return nil
}

// supply creates the views and routines of one source that a shard lacks.
func (c *cutover) supply(conn *source.Bulk, s *shard, in *inventory) error {
	placed := func(name model.Name) model.Name {
		return s.url.Place(model.Name{Schema: in.selection.Rename(name).Schema, Table: name.Table})
	}
	schemas := map[string]bool{}
	for _, object := range in.objects {
		schemas[placed(object.Name).Schema] = true
	}
	present, err := catalog.Objects(conn, func(schema string) bool { return schemas[schema] })
	if err != nil {
		return err
	}
	for _, object := range in.objects {
		found := indexOf(present, object.Kind, placed(object.Name))
		switch {
		case object.Kind == "trigger":
		case found >= 0 && (object.Kind == "event" || !in.mayBeOlder(object, present[found], c.created[s.place(object)])):
		case object.Kind == "event":
			c.leaveOut(object, "create it after the cutover")
		case c.unwanted(object):
		case found >= 0:
			c.lack(s, object, "the job may have left out a change to it, so the target may have an older form; drop that, or check it and name it in --leave-out")
		case !applier.Mirrors(c.job, in.selection, &c.job.Targets[s.target], object.Name.Schema):
			c.lack(s, object, "the target's tables are not the source's, so it cannot be copied")
		case object.Problem != "":
			c.lack(s, object, object.Problem)
		default:
			if err := c.create(conn, s, object); err != nil {
				return err
			}
		}
	}
	return nil
}

// mayBeOlder does not go by the text alone, which differs between versions of MySQL, and for an object made by hand.
// created is the statement with which this cutover has made the present object, if it has.
func (in *inventory) mayBeOlder(object, present catalog.Object, created string) bool {
	if object.SQL != "" && (object.SQL == present.SQL || object.SQL == created) {
		return false
	}
	return slices.ContainsFunc(in.omissions, func(o checkpoint.Omission) bool {
		return o.Unlisted || o.Change && isNamed(object, o.Kind, o.Name)
	})
}

// place names an object on this shard.
func (s *shard) place(object catalog.Object) string {
	return fmt.Sprintf("%s on %s", label(object), s.url)
}

func (c *cutover) create(conn *source.Bulk, s *shard, object catalog.Object) error {
	err := mysqlwrite.EnterObject(conn, object)
	if err == nil {
		err = insist(conn, object.SQL)
	}
	switch code := source.ErrorCode(err); {
	case err == nil:
		c.log.Infof("created the %s", s.place(object))
		c.created[s.place(object)] = object.SQL
		add(&c.result.Created, label(object))
	case code == mysql.ER_SP_ALREADY_EXISTS || code == mysql.ER_TABLE_EXISTS_ERROR:
		// The job has just brought it, or the target has a table in its place.
	case source.Transient(err):
		return fmt.Errorf("cannot create the %s: %w", label(object), err)
	default:
		c.lack(s, object, mysqlwrite.ExplainObject(object.Kind, err).Error())
	}
	return nil
}

func label(object catalog.Object) string { return object.Kind + " " + object.Name.String() }

// names tells whether an entry of Options.LeaveOut means an object.
func names(pattern string, name model.Name) bool {
	return pattern == name.String() || pattern == name.Schema+".*"
}

// unwanted tells an object that Options.LeaveOut names, and lists it as left out.
func (c *cutover) unwanted(object catalog.Object) bool {
	named := slices.ContainsFunc(c.options.LeaveOut, func(pattern string) bool { return names(pattern, object.Name) })
	if named {
		c.leaveOut(object, "--leave-out names it")
	}
	return named
}

func (c *cutover) leaveOut(object catalog.Object, why string) {
	add(&c.result.LeftOut, label(object)+": "+why)
}

func (c *cutover) lack(s *shard, object catalog.Object, why string) {
	add(&c.lacking, s.place(object)+": "+why)
}

// add appends an entry to a list that lacks it, and tells whether it did.
func add(list *[]string, entry string) bool {
	isNew := !slices.Contains(*list, entry)
	if isNew {
		*list = append(*list, entry)
	}
	return isNew
}
