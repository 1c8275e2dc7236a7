package files

import (
	"context"
	"sync"

	"binraft/applier/model"
)

// normalizers makes each task's normalizer. The tasks of a file share one survey, so that it is read for that at most once.
type normalizers struct {
	mutex    sync.Mutex
	expected map[model.Name][]*model.Column
	surveys  map[model.Name]*pendingSurvey
}

// pendingSurvey is made by the first task that needs it, while the others wait.
type pendingSurvey struct {
	mutex sync.Mutex
	done  *survey
}

// Expect is ReaderParts.Expect.
func (s *normalizers) Expect(table model.Name, columns []*model.Column) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.expected[table] = columns
	delete(s.surveys, table)
}

// normalizer returns the one for a task that reads text with the given source.
func (s *normalizers) normalizer(ctx context.Context, table *model.Table, text *textFile, from source) *normalizer {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	types, expected := make([]*model.Column, len(table.Columns)), s.expected[table.Name]
	for i := range types {
		if c := &table.Columns[i]; text.definition.table != nil || c.Class() != model.Text {
			types[i] = c
		} else if i < len(expected) && expected[i] != nil && expected[i].Type != "longtext" {
			types[i] = expected[i]
		}
	}
	if s.surveys[table.Name] == nil {
		s.surveys[table.Name] = &pendingSurvey{}
	}
	pending := s.surveys[table.Name]
	return &normalizer{options: text.options, types: types, defined: text.definition.table != nil, csv: text.delimiter != 0, semicolons: text.delimiter == ';',
		surveyed: sync.OnceValues(func() (survey, error) {
			pending.mutex.Lock()
			defer pending.mutex.Unlock()
			if pending.done != nil {
				return *pending.done, nil
			}
			found, slots := survey{columns: make([]notation, len(types)), dotted: make([]notation, len(types))}, newSlots(table)
			slots.normalize = func(slot int, text string) (string, error) {
				if slot < len(types) && types[slot] != nil {
					found.note(types[slot], slot, text)
				}
				return text, nil
			}
			if err := from.read(slots, text.body, func(record) error { return ctx.Err() }); err != nil {
				return found, fileError{err}
			}
			pending.done = &found
			return found, nil
		})}
}
