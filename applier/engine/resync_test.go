package engine_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/model"
)

// This file has the simulation's resyncs: their causes, and the calls of the connector that only they make.

// requestSlot is the store's document of requests. An operator reaches it without faults.
type requestSlot struct {
	*world
	call func(name string, effect func() error) error
}

func (s requestSlot) ReadRequests(context.Context) (document []byte, err error) {
	err = s.call("ReadRequests", func() error {
		document = s.requests
		return nil
	})
	return document, err
}

func (s requestSlot) SwapRequests(_ context.Context, was, next []byte) (swapped bool, err error) {
	err = s.call("SwapRequests", func() error {
		if swapped = bytes.Equal(s.requests, was); swapped {
			s.requests = next
		}
		return nil
	})
	return swapped, err
}

// operator returns the requests for a caller that holds the mutex.
func (w *world) operator() endpoint.Requests {
	return endpoint.RequestQueue{Slot: requestSlot{w, func(_ string, effect func() error) error { return effect() }}}
}

// requestResync asks for one of any table. Unless DDL may take the name away first, it gives the job a reason: a stray row on a target.
func (w *world) requestResync() {
	s := w.source
	name := s.anyTable().definition.Name
	require.NoError(s.t, w.operator().AddRequest(w.ctx, endpoint.ResyncRequest{ID: strconv.Itoa(len(s.log)), Tables: []model.Name{name}}))
	if t := w.targets[0][0].tables[name.Table]; t != nil && w.steady {
		t.rows = append(slices.Clip(t.rows), slices.Repeat(model.Row{model.Of(strconv.Itoa(1000 + len(s.log)))}, len(t.definition.Columns)))
	}
}

func (w *world) hasRequests() bool {
	waiting, _ := w.operator().ListRequests(w.ctx) // an operator's calls do not fail
	return len(waiting) > 0
}

// changeByStatement commits row changes of which the log has only the tables' names.
func (s *source) changeByStatement() {
	write := endpoint.Unlogged{Cause: "a statement has written it"}
	for _, change := range s.drawChanges() {
		write.Tables = append(write.Tables, change.Table.Name)
	}
	s.hasStatements = true
	s.commit(logged{unlogged: []endpoint.Unlogged{write}})
}

// refuses tells an ALTER that a target cannot repeat, however often it comes.
func (w *writer) refuses(transaction *model.Transaction) error {
	if w.resyncs && transaction.DDL.Kind == model.AlterTable && (int(transaction.GTID.Number)+w.settings.Target)%3 == 0 {
		return &endpoint.Unrepeatable{Cause: errors.New("only the source knows the outcome")}
	}
	return nil
}

// checkLane fails for a write of a resync to a table that readers use, and for any other to a shadow.
func (w *writer) checkLane(table model.Name) error {
	if _, isShadow := w.shadows[table.Table]; isShadow != (w.settings.Lane > 0) {
		return fmt.Errorf("lane %d writes to %s", w.settings.Lane, table)
	}
	return nil
}

func (w *writer) CheckReplace(context.Context, *model.Table) error {
	return w.call("CheckReplace", func() error { return nil })
}

func (w *writer) Inspect(_ context.Context, name model.Name) (exists, hasRows bool, err error) {
	err = w.call("Inspect", func() error {
		t := w.target.tables[name.Table]
		exists, hasRows = t != nil, t != nil && len(t.rows) > 0
		return nil
	})
	return exists, hasRows, err
}

func (w *writer) CreateShadow(_ context.Context, shadow endpoint.Shadow) error {
	return w.commit("CreateShadow", func() error {
		w.shadows[shadow.Name.Table] = shadow.Table.Name.Table
		w.target.tables[shadow.Name.Table] = &table{definition: shadow.Table.Named(shadow.Name)}
		return nil
	})
}

// SwapShadows requires that readers find each table as the source had it at the job's position, and so never half filled.
func (w *writer) SwapShadows(_ context.Context, shadows []endpoint.Shadow) error {
	busy := false
	if err := w.commit("SwapShadows", func() error {
		if busy = w.random.IntN(8) == 0; busy {
			return nil
		}
		state, err := checkpoint.Parse(maps.Clone(w.documents))
		if err != nil {
			return err
		}
		shard := w.settings.Shard
		if !w.job.Targets[w.settings.Target].Sharded {
			shard = -1
		}
		then := w.expect(w.source.history[state.Sources[0].Position.Count()-1], shard)
		for _, shadow := range shadows {
			name, filled := shadow.Table.Name.Table, w.target.tables[shadow.Name.Table]
			if filled == nil {
				continue
			}
			if got, want := (database{name: filled}).dump(), (database{name: then[name]}).dump(); !slices.Equal(got, want) {
				return fmt.Errorf("a swap shows readers other rows than the source had:\n%q\n%q", got, want)
			}
			delete(w.target.tables, shadow.Name.Table)
			w.target.tables[name] = &table{definition: shadow.Table, rows: filled.rows}
		}
		return nil
	}); err != nil || !busy {
		return err
	}
	return endpoint.ErrTableBusy
}

func (w *writer) DropShadow(_ context.Context, name model.Name) error {
	return w.commit("DropShadow", func() error {
		delete(w.target.tables, name.Table)
		return nil
	})
}

func (w *writer) SetAside(context.Context, model.Name, model.Name) error { return errUnasked }
