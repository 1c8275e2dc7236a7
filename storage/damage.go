package storage

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
)

// damageList is the damage that reads have met, and that is not repaired yet.
type damageList struct {
	mu     sync.Mutex
	places map[damagePlace]*DamageError
	found  chan struct{}
}

type damagePlace struct {
	segment uint64
	offset  int64
}

func (e *DamageError) place() damagePlace { return damagePlace{e.segment, e.Offset} }

// note records err if it is damage in a segment, and returns it.
func (d *damageList) note(err error) error {
	damage, ok := errors.AsType[*DamageError](err)
	if !ok {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.places == nil {
		d.places = map[damagePlace]*DamageError{}
	}
	if d.places[damage.place()] == nil {
		d.places[damage.place()] = damage
		select {
		case d.found <- struct{}{}:
		default:
		}
	}
	return err
}

func (d *damageList) forget(damage *DamageError) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.places, damage.place())
}

// Damage lists what any read has found and Repair has not fixed, in the order of the log.
func (l *Log) Damage() []*DamageError {
	l.damage.mu.Lock()
	defer l.damage.mu.Unlock()
	return slices.SortedFunc(maps.Values(l.damage.places), func(a, b *DamageError) int {
		return cmp.Or(cmp.Compare(a.segment, b.segment), cmp.Compare(a.Offset, b.Offset))
	})
}

// DamageFound has a value for one receiver after Damage has grown.
func (l *Log) DamageFound() <-chan struct{} { return l.damage.found }
