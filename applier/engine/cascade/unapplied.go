package cascade

import (
	"strconv"

	"binraft/applier/engine/pipeline"
	"binraft/applier/model"
)

// unapplied is the changes that the shards may not have yet. A search reads the shards without waiting for them, leaves
// out the rows that they replace, and has them applied first only if they may bring a row that it should find.
type unapplied struct {
	// runs are in order. Those from held on belong to the transaction at hand, and are not in the batch yet.
	runs []run
	held int
	// incomplete tells that a cascade among them was left out, as the shards have it already. They then do not tell what the shards will have.
	incomplete bool
	// overlays has what each search has made of the runs so far.
	overlays map[*search]*overlay
}

type run struct {
	source  int
	changes []model.Change
}

// forget drops the runs that are in the batch, which the shards now have.
func (u *unapplied) forget() {
	u.runs, u.held, u.overlays = append([]run(nil), u.runs[u.held:]...), 0, nil
	u.incomplete = u.incomplete && len(u.runs) > 0
}

// overlay is what the unapplied changes mean for a search.
type overlay struct {
	*search
	// read counts the runs that it has taken.
	read int
	// replaced has the identity of each row that is deleted or updated.
	replaced map[string]bool
	// brought has the folded keys that rows get, or lose in a table without an identity.
	brought map[string]bool
	// unfolded tells that one of those keys does not fold, and vague that a change lacks its key or its identity.
	unfolded, vague bool
}

// overlayOf takes each change through its rule, as the replay does. Only a batch with a cascade costs that.
func (u *unapplied) overlayOf(s *search) *overlay {
	o := u.overlays[s]
	if o == nil {
		if u.overlays == nil {
			u.overlays = map[*search]*overlay{}
		}
		o = &overlay{search: s, replaced: map[string]bool{}, brought: map[string]bool{}}
		u.overlays[s] = o
	}
	for ; o.read < len(u.runs); o.read++ {
		o.take(u.runs[o.read])
	}
	return o
}

func (o *overlay) take(r run) {
	router, own := o.router, o.mapping
	var last *model.Table
	var m *pipeline.Mapping
	for i := range r.changes {
		c := &r.changes[i]
		if c.OnlyFor > 0 {
			if shard := int(c.OnlyFor) - 1; c.Table.Name == own.Placed[shard].Name {
				o.note(shard, c.Table, c.Before, c.After)
			}
			continue
		}
		if c.Table != last {
			last, m = c.Table, nil
			if from := (pipeline.SourceTable{Source: r.source, Name: c.Table.Name}); router.Writes(from) && router.TargetOf(from) == router.TargetOf(own.SourceTable()) {
				m, _ = router.Mapping(r.source, c.Table) // the replay reports that
			}
		}
		if m == nil || m.Route == nil {
			continue
		}
		if err := router.EachTarget(func(first, shards int) error {
			return m.Route.Change(*c, shards, func(shard int, out model.Change) {
				o.note(first+shard, m.Shape, m.Projection.Apply(out.Before), m.Projection.Apply(out.After))
			})
		}); err != nil {
			o.vague = true
		}
	}
}

// note takes a change of the search's target table, whose columns may be in another order if tables merge.
func (o *overlay) note(shard int, table *model.Table, before, after model.Row) {
	pick := func(image model.Row, positions []int) model.Row {
		picked := make(model.Row, len(positions))
		for j, i := range positions {
			if name := o.mapping.Shape.Columns[i].Name; i >= len(table.Columns) || table.Columns[i].Name != name {
				i = table.Index(name)
			}
			if i >= 0 {
				picked[j] = image[i]
			}
		}
		return picked
	}
	bring := func(image model.Row) {
		if image == nil {
			return
		}
		if key := pick(image, o.columns); isPresent(key) {
			folded, folds := o.comparer.fold(key)
			o.brought[folded], o.unfolded = true, o.unfolded || !folds
		} else if !isKnown(key) {
			o.vague = true
		}
	}
	if bring(after); o.identity == nil {
		bring(before)
		return
	}
	// An insert replaces a row as well, if it comes again after a crash.
	for _, image := range [...]model.Row{before, after} {
		if image != nil {
			identity := pick(image, o.identity)
			o.replaced[identify(shard, identity)], o.vague = true, o.vague || !isKnown(identity)
		}
	}
}

func identify(shard int, identity model.Row) string {
	joined := appendPart(nil, strconv.Itoa(shard))
	for _, v := range identity {
		joined = appendPart(joined, v.Text)
	}
	return string(joined)
}

// hides tells whether the shards may lack a row that has one of the keys.
func (o *overlay) hides(keys *keySet) bool {
	if o.vague || o.unfolded || keys.unfolded && len(o.brought) > 0 {
		return true
	}
	for folded := range keys.places {
		if o.brought[folded] {
			return true
		}
	}
	return false
}

// replaces tells a row that a shard has, and that is about to go or to change.
func (o *overlay) replaces(shard int, found model.Row) bool {
	return len(o.replaced) > 0 && o.replaced[identify(shard, found.Pick(o.identity))]
}
