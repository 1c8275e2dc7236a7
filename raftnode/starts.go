package raftnode

import (
	"cmp"
	"slices"
)

// Raft is safe only if no member forgets a vote or an acknowledgement, which is
// what a data directory restored from a copy does. So each member records its
// starts, and the members tell each other how far each got in each run. A copy
// then lacks a start that another has seen, or started with less than it once had.
const (
	keptStarts       = 64
	keptRunsByMember = 4
)

// start is what a data directory held when a run began.
type start struct {
	Number uint64 `json:"n"`
	// Nonce tells apart runs of two copies. It is empty if the start could not be saved.
	Nonce     string `json:"nonce"`
	Term      uint64 `json:"term"`
	LastIndex uint64 `json:"index"`
}

// startHistory is a directory's latest starts, with consecutive numbers, the present one last.
type startHistory []start

func (l startHistory) current() start {
	if len(l) == 0 {
		return start{}
	}
	return l[len(l)-1]
}

func (l startHistory) with(next start) startHistory {
	next.Number = l.current().Number + 1
	return append(slices.Clone(l[max(0, len(l)+1-keptStarts):]), next)
}

// contradicts tells whether the directory cannot be the one that made the mark.
func (l startHistory) contradicts(m mark) bool {
	if len(l) == 0 || m.Run.Start < l[0].Number {
		return false
	}
	i := m.Run.Start - l[0].Number
	if i >= uint64(len(l)) || l[i].Nonce != m.Run.Nonce {
		return true
	}
	return i+1 < uint64(len(l)) && (l[i+1].Term < m.Term || l[i+1].LastIndex < m.Index)
}

// run names the time from one start of a member to its next.
type run struct {
	Member uint64 `json:"member"`
	Disk   string `json:"disk"`
	Start  uint64 `json:"start"`
	Nonce  string `json:"nonce"`
}

// mark is the least that a member had on its disk during a run.
type mark struct {
	Run  run    `json:"run"`
	Term uint64 `json:"term"`
	// Index is committed, so no later leader takes it out of the member's log.
	Index uint64 `json:"index"`
}

// marks holds the highest mark of each member's latest runs.
type marks map[run]mark

// note records a mark, and returns whether that changed anything.
func (ms marks) note(m mark) bool {
	old, known := ms[m.Run]
	m.Term, m.Index = max(m.Term, old.Term), max(m.Index, old.Index)
	if m.Run.Nonce == "" || m == old {
		return false
	}
	ms[m.Run] = m
	if !known {
		ms.dropOldestRun(m.Run.Member)
	}
	_, kept := ms[m.Run]
	return kept
}

func (ms marks) dropOldestRun(member uint64) {
	var runs []run
	for r := range ms {
		if r.Member == member {
			runs = append(runs, r)
		}
	}
	if len(runs) > keptRunsByMember {
		delete(ms, slices.MinFunc(runs, func(a, b run) int { return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.Nonce, b.Nonce)) }))
	}
}

// showOlderCopy tells whether the marks prove that the member that said hello runs on an older copy of its directory.
func (ms marks) showOlderCopy(h hello) bool {
	for r, m := range ms {
		if r.Member == h.ID && r.Disk == h.Disk && h.Starts.contradicts(m) {
			return true
		}
	}
	return false
}

// mark returns a mark for the run in which the hello was sent.
func (h hello) mark(term, index uint64) mark {
	now := h.Starts.current()
	return mark{Run: run{Member: h.ID, Disk: h.Disk, Start: now.Number, Nonce: now.Nonce}, Term: term, Index: index}
}
