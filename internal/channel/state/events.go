package state

import (
	"slices"

	"binraft/api/types"
)

const (
	// MaxEvents is how many events the cluster keeps.
	MaxEvents = 1000
	// eventsPerEntry spaces the IDs, each of which is made from its entry's index.
	eventsPerEntry = 16
)

// Event is something that the cluster has detected, decided or done. A snapshot carries the current events, as it does
// the registry. Replaying the log after it is harmless, as an event is added only if its ID is the highest.
// A new field needs a new cluster version.
type Event = types.Event

func withEvents(events []Event, index uint64, added []Event) []Event {
	for i, event := range added[:min(len(added), eventsPerEntry)] {
		event.ID = index*eventsPerEntry + uint64(i)
		if len(events) == 0 || event.ID > events[len(events)-1].ID {
			events = append(events, event)
		}
	}
	return events[max(len(events)-MaxEvents, 0):]
}

// Events returns the latest events, oldest first, and a channel that closes when there may be more. The caller must not change them.
func (s *State) Events() ([]Event, <-chan struct{}) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Clip(s.events), s.settingsChanged
}
