package audit

import (
	"fmt"
	"net/netip"
	"sync"
	"time"

	"binraft/api/types"
)

const (
	// An address has freeRefusals. Each further one waits delayStep longer, until the address has had none for forgetAfter.
	freeRefusals        = 10
	delayStep, maxDelay = 50 * time.Millisecond, 2 * time.Second
	forgetAfter         = time.Minute
	summaryInterval     = 10 * time.Second
	// Past maxAddresses all further ones count as one. Past maxNames, all names from an address do.
	maxAddresses, maxNames = 10_000, 16
	// severalNames is who a summary names, if its refusals do not agree.
	severalNames = "(several)"
)

// refusals counts the recent ones of each address.
type refusals struct {
	mu        sync.Mutex
	byAddress map[string]*streak
}

type streak struct {
	count  int
	byName map[string]int
	latest time.Time
	// unrecorded is the latest of those that await a summary, with their Count.
	unrecorded types.AuditRecord
}

func delayAfter(count int) time.Duration {
	return min(time.Duration(max(count-freeRefusals, 0))*delayStep, maxDelay)
}

// keyOf takes an IPv6 network of 64 bits for one address, as one machine has all of it.
func (r *refusals) keyOf(from string) string {
	key := from
	if parsed, err := netip.ParseAddrPort(from); err == nil {
		addr := parsed.Addr().Unmap()
		if key = addr.String(); addr.Is6() && !addr.IsLoopback() {
			key = netip.PrefixFrom(addr, 64).Masked().String()
		}
	}
	if r.byAddress[key] == nil && len(r.byAddress) >= maxAddresses {
		return "many addresses"
	}
	return key
}

// nameKey is short, as a client chooses the name.
func nameKey(who string) string { return fmt.Sprintf("%.64s", who) }

// add returns 0 for a refusal that is to be recorded by itself.
func (r *refusals) add(record types.AuditRecord, now time.Time) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byAddress == nil {
		r.byAddress = map[string]*streak{}
	}
	key := r.keyOf(record.From)
	s := r.byAddress[key]
	if s == nil {
		s = &streak{byName: map[string]int{}}
		r.byAddress[key] = s
	}
	s.count, s.latest = s.count+1, now
	if name := nameKey(record.Who); len(s.byName) < maxNames || s.byName[name] > 0 {
		s.byName[name]++
	}
	if s.count > freeRefusals {
		// A summary must not lay the refusals of others on the last one's name or channel.
		if s.unrecorded.Count > 0 && s.unrecorded.Who != record.Who {
			record.Who = severalNames
		}
		if s.unrecorded.Count > 0 && s.unrecorded.Channel != record.Channel {
			record.Channel = ""
		}
		record.From, record.Count = key, s.unrecorded.Count+1
		s.unrecorded = record
	}
	return delayAfter(s.count)
}

func (r *refusals) delay(from, who string) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.byAddress[r.keyOf(from)]
	if s == nil || s.byName[nameKey(who)] <= freeRefusals && len(s.byName) < maxNames {
		return 0
	}
	return delayAfter(s.count)
}

// summarize returns a record for each address with refusals that have none, and forgets the addresses that have stopped.
func (r *refusals) summarize(now time.Time) (summaries []types.AuditRecord) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, s := range r.byAddress {
		if s.unrecorded.Count > 0 {
			summaries, s.unrecorded = append(summaries, s.unrecorded), types.AuditRecord{}
		}
		if now.Sub(s.latest) > forgetAfter {
			delete(r.byAddress, key)
		}
	}
	return summaries
}
