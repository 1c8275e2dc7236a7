package retention

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"binraft/internal/channel/state"
)

func TestDue(t *testing.T) {
	// Files 3 to 7 have 100 bytes each, and were opened an hour apart, the last just now.
	now := time.Unix(1_700_000_000, 0)
	var files []state.File
	for i := range 5 {
		created := now.Add(time.Duration(i-4) * time.Hour).Unix()
		files = append(files, state.File{Number: uint64(3 + i), Size: 100, Lead: binary.LittleEndian.AppendUint32(nil, uint32(created))})
	}
	for name, test := range map[string]struct {
		settings state.Retention
		held     uint64
		count    int
		warning  string
	}{
		"no bounds":                {},
		"at the size":              {settings: state.Retention{Size: 500}},
		"over the size":            {settings: state.Retention{Size: 499}, count: 1},
		"never the open file":      {settings: state.Retention{Size: 1}, count: 4},
		"age counts from the end":  {settings: state.Retention{Age: 2 * time.Hour}, count: 1},
		"the stricter bound":       {settings: state.Retention{Size: 400, Age: time.Minute}, count: 3},
		"a hold on a later file":   {settings: state.Retention{Size: 300}, held: 5, count: 2},
		"a hold":                   {settings: state.Retention{Size: 300}, held: 4, count: 1, warning: "r still needs binraft-bin.000004"},
		"a hold without a cap":     {settings: state.Retention{Age: time.Minute}, held: 3, warning: "kept beyond the retention settings"},
		"a hold up to the cap":     {settings: state.Retention{Size: 150}, held: 3, count: 2, warning: "hard cap of 300 B"},
		"a hold and a stated cap":  {settings: state.Retention{Size: 100, HardCap: 400}, held: 3, count: 1, warning: "hard cap of 400 B"},
		"a hold and the cap alone": {settings: state.Retention{HardCap: 200}, held: 3, count: 3, warning: "has passed the hard cap"},
	} {
		count, warning := due(files, test.settings, Need{File: test.held, By: "r"}, now)
		assert.Equal(t, test.count, count, name)
		assert.Contains(t, warning, test.warning, name)
		assert.Equal(t, test.warning == "", warning == "", name)
	}
	count, _ := due(nil, state.Retention{Size: 1}, Need{}, now)
	assert.Zero(t, count)
}

func TestEarlierNeed(t *testing.T) {
	none, early, late := Need{}, Need{File: 2}, Need{File: 5}
	for _, pair := range [][2]Need{{none, early}, {early, none}, {early, late}, {late, early}} {
		assert.Equal(t, early, pair[0].Earlier(pair[1]))
	}
}
