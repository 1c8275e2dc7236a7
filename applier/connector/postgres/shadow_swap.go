package postgres

import (
	"context"
	"fmt"
	"time"

	"binraft/applier/endpoint"
	"binraft/internal/clock"
)

// swapPatience is how long a swap waits for a table, while new readers queue behind it. It is just over the
// default deadlock_timeout, after which an autovacuum gives way.
const swapPatience = 1100 * time.Millisecond

// replacement is a filled shadow, and the table whose place it takes.
type replacement struct {
	endpoint.Shadow
	// live is nil if there is no such table.
	live, filled *relation
}

// SwapShadows implements endpoint.Shadows, in one transaction. A shadow is renamed to its table's name if that
// keeps all that the table has. Otherwise the table stays, and gets the shadow's columns and rows.
func (w *Writer) SwapShadows(ctx context.Context, shadows []endpoint.Shadow) error {
	const lockNotAvailable, deadlock = "55P03", "40P01"
	w.layouts.forget()
	switch err := w.conn.transact(ctx, func() error { return w.conn.swap(ctx, shadows) }); {
	case err == nil:
		return nil
	case sqlState(err) == lockNotAvailable || sqlState(err) == deadlock:
		return endpoint.ErrTableBusy
	default:
		return fmt.Errorf("cannot swap in %s: %w", shadows[0].Table.Name, err)
	}
}

func (c *Conn) swap(ctx context.Context, shadows []endpoint.Shadow) error {
	if err := c.Exec(ctx, fmt.Sprint("SET LOCAL lock_timeout = ", swapPatience.Milliseconds())); err != nil {
		return err
	}
	var renames, refills []*replacement
	for _, shadow := range shadows {
		r, renamable, err := c.planReplacement(ctx, shadow)
		switch {
		case err != nil:
			return err
		case r.filled == nil:
		case renamable:
			renames = append(renames, r)
		default:
			refills = append(refills, r)
		}
	}
	for _, r := range renames {
		if r.live == nil {
			if err := c.rename(ctx, r.Name, r.Table.Name); err != nil {
				return err
			}
			if err := c.nameParts(ctx, r, nil); err != nil {
				return err
			}
		} else if refusal, err := c.try(ctx, func() error { return c.succeed(ctx, r) }); err != nil {
			return err
		} else if refusal != nil {
			refills = append(refills, r)
		}
	}
	return c.refill(ctx, refills)
}

// entangledSQL finds a table that is more than its columns, indexes, checks, sequences, options, grants and the role's own views.
// All else is tied to its OID: other views, foreign keys, triggers, policies, publications, partitions, and the users of its row type.
const entangledSQL = `
SELECT FROM pg_class c WHERE c.oid = $1::regclass AND (
  relkind <> 'r' OR relrowsecurity OR relforcerowsecurity OR relreplident <> 'd' OR reltablespace <> 0 OR reloftype <> 0
  OR relam <> (SELECT relam FROM pg_class WHERE oid = $2::regclass)
  OR EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid)
  OR EXISTS (SELECT FROM pg_publication_tables WHERE schemaname = $3 AND tablename = c.relname)
  OR EXISTS (SELECT FROM pg_seclabel WHERE classoid = 'pg_class'::regclass AND objoid = c.oid)
  OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND (attoptions IS NOT NULL OR attstattarget >= 0))
  OR EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_type'::regclass AND refobjid = c.reltype AND deptype <> 'i')
  OR EXISTS (SELECT FROM pg_depend d WHERE refclassid = 'pg_class'::regclass AND refobjid = c.oid AND NOT (
    classid IN ('pg_type'::regclass, 'pg_attrdef'::regclass)
    OR classid = 'pg_class'::regclass AND (SELECT relkind IN ('i', 'S', 't') FROM pg_class WHERE oid = d.objid)
    OR classid = 'pg_rewrite'::regclass AND (
      SELECT rulename = '_RETURN' AND v.relkind = 'v' AND pg_has_role(v.relowner, 'USAGE') FROM pg_rewrite r JOIN pg_class v ON v.oid = ev_class WHERE r.oid = d.objid)
    OR classid = 'pg_constraint'::regclass AND (SELECT conrelid = c.oid AND contype <> 'f' FROM pg_constraint WHERE oid = d.objid))))`

// oldSnapshotSQL finds a session whose snapshot may be from before markFilled. Autovacuum has no role.
const oldSnapshotSQL = `
SELECT FROM pg_stat_activity, pg_class c WHERE c.oid = $1::regclass AND datname = current_database() AND usesysid IS NOT NULL
  AND pid <> pg_backend_pid() AND age(backend_xmin) >= age(c.xmin)`

func (c *Conn) planReplacement(ctx context.Context, shadow endpoint.Shadow) (r *replacement, renamable bool, err error) {
	r = &replacement{Shadow: shadow}
	if r.filled, err = c.describe(ctx, shadow.Name); err != nil || r.filled == nil {
		return r, false, err
	}
	if r.live, err = c.describe(ctx, shadow.Table.Name); err != nil || r.live == nil || !r.live.Owned {
		return r, r.live == nil, err
	}
	entangled, err := c.finds(ctx, entangledSQL, QuoteName(r.live.Name), QuoteName(shadow.Name), schemaName(shadow.Name.Schema))
	if err != nil || entangled {
		return r, false, err
	}
	return r, true, c.awaitOldSnapshots(ctx, r)
}

// awaitOldSnapshots keeps a rename from a transaction that has not read the table yet, and would find the shadow as it was amid the copy.
func (c *Conn) awaitOldSnapshots(ctx context.Context, r *replacement) error {
	const poll = 50 * time.Millisecond
	for deadline := time.Now().Add(swapPatience); time.Now().Before(deadline); {
		if err := c.Exec(ctx, "SELECT pg_stat_clear_snapshot()"); err != nil {
			return err
		}
		if found, err := c.finds(ctx, oldSnapshotSQL, QuoteName(r.Name)); err != nil || !found {
			return err
		}
		if err := clock.Sleep(ctx, poll); err != nil {
			return err
		}
	}
	return endpoint.ErrTableBusy
}

// raiseLike takes each sequence of one table as far as that of the same column in another.
func (c *Conn) raiseLike(ctx context.Context, table, other *relation) error {
	for _, s := range table.Sequences {
		if ahead := other.ownSequence(s.Column); ahead != nil && ahead.Name != s.Name && s.counts(table) && ahead.lacks("SELECT") == nil {
			if err := (counter{name: s.Name}).raise(ctx, c, "SELECT last_value FROM "+ahead.Name+" WHERE is_called"); err != nil {
				return err
			}
		}
	}
	return nil
}
