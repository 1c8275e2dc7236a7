// Package mend repairs damage in a member's log with the committed entries of the other members:
// at start, and whenever a read meets some.
package mend

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"binraft/storage"
)

const (
	retryDelay = 2 * time.Second
	// readerPatience is how long a read waits for a mend, before its client is sent elsewhere.
	readerPatience = 3 * time.Second
)

// Status is what a Mender has done since its process began.
type Status struct {
	// Mended counts the places, and Last describes the latest.
	Mended int64
	Last   string
	// Problem is the first damage that remains, or nil.
	Problem error
}

// Mender looks after one log.
type Mender struct {
	log    *storage.Log
	logger *logrus.Entry

	mu     sync.Mutex
	status Status // Problem is why the latest round failed
	// roundEnded closes when the next attempt on all known damage is over.
	roundEnded chan struct{}
}

// Run mends what reads find, until ctx ends.
func (m *Mender) Run(ctx context.Context, peers Peers) {
	var retry <-chan time.Time
	for {
		if retry = nil; !m.mendAll(ctx, peers) {
			retry = time.After(retryDelay)
		}
		select {
		case <-m.log.DamageFound():
		case <-retry:
		case <-ctx.Done():
			return
		}
	}
}

// mendAll tries each known damage once, and tells whether all is mended.
func (m *Mender) mendAll(ctx context.Context, peers Peers) bool {
	var problem error
	for _, damage := range m.log.Damage() {
		written, from, err := peers.try(func(fetch storage.Fetch) (int, error) { return m.log.Mend(ctx, damage, fetch) })
		if err == nil && written > 0 {
			m.record(damage, from)
		} else if err != nil && problem == nil {
			problem = unmended(damage, err)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if problem != nil && m.status.Problem == nil && ctx.Err() == nil {
		m.logger.WithError(problem).Error("the log is damaged, and this member keeps trying to mend it")
	}
	m.status.Problem = problem
	close(m.roundEnded)
	m.roundEnded = make(chan struct{})
	return problem == nil
}

func unmended(damage, cause error) error {
	return fmt.Errorf("%w. It cannot be mended (%v). Start a member that has those entries, or replace this one with `binraft member replace`", damage, cause)
}

// record takes "" for a mend that needed no other member.
func (m *Mender) record(damage *storage.DamageError, from string) {
	if from == "" {
		from = "its own files"
	}
	m.logger.WithField("damage", damage.Error()).Warnf("mended the log from %s; check this member's disk", from)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.status.Mended++
	m.status.Last = fmt.Sprintf("%s at offset %d, from %s, at %s", damage.File, damage.Offset, from, time.Now().UTC().Format(time.RFC3339))
}

// Status reports what is mended, and what is not.
func (m *Mender) Status() Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	status := m.status
	if damage := m.log.Damage(); len(damage) == 0 {
		status.Problem = nil
	} else if status.Problem == nil {
		status.Problem = fmt.Errorf("%w. It is being mended", damage[0])
	}
	return status
}

// Await returns when the known damage is mended, or it is not worth waiting for that.
func (m *Mender) Await(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, readerPatience)
	defer cancel()
	for ctx.Err() == nil {
		m.mu.Lock()
		failing, roundEnded := m.status.Problem != nil, m.roundEnded
		m.mu.Unlock()
		if failing || len(m.log.Damage()) == 0 {
			return
		}
		select {
		case <-roundEnded:
		case <-ctx.Done():
		}
	}
}
