package write

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
)

// swap puts shadows in their tables' places. Each statement commits by itself, and none copies or reads rows:
//
//  1. equip gives the shadows foreign keys and triggers, under stand-in names;
//  2. one RENAME TABLE swaps all of them;
//  3. retire drops the old tables, and brings back the foreign keys of other tables, which have followed those;
//  4. settle gives the stand-ins the names that are now free.
//
// Each step goes by what it finds on the server, so a repeat goes on where a crash has left off.
type swap struct {
	Shadows
	shadows []endpoint.Shadow
	// waiting has those that are not swapped yet.
	waiting []endpoint.Shadow
	// names has what stand-ins may stand for.
	names []string
}

// SwapShadows implements endpoint.Shadows.
func (w Shadows) SwapShadows(ctx context.Context, shadows []endpoint.Shadow) error {
	defer w.watch(ctx)()
	if len(shadows) == 0 {
		return nil
	}
	w.forgetAllTables()
	s := &swap{Shadows: w, shadows: shadows}
	return w.explainShadow("swap in", shadows[0].Table.Name, w.unlessCutover(func() error { return w.impatiently(s.run) }))
}

func (s *swap) run() error {
	for _, shadow := range s.shadows {
		present, err := s.existing(shadow.Name)
		if err != nil {
			return err
		} else if len(present) > 0 {
			s.waiting = append(s.waiting, shadow)
		}
		for _, key := range shadow.Table.ForeignKeys {
			s.names = append(s.names, key.Name)
		}
	}
	repeated := len(s.waiting) < len(s.shadows)
	if err := s.rename(); isBusy(err) && !repeated {
		// The shadows go on being filled.
		return cmp.Or(s.strip(), endpoint.ErrTableBusy)
	} else if err != nil {
		return err
	}
	if err := s.retire(repeated); err != nil {
		return err
	}
	for _, shadow := range s.shadows {
		if err := s.settle(shadow.Table.Name); err != nil {
			return err
		}
	}
	return nil
}

func (s *swap) rename() error {
	if err := s.strip(); err != nil || len(s.waiting) == 0 {
		return err
	}
	var steps []string
	for _, shadow := range s.waiting {
		name := shadow.Table.Name
		live, err := s.loadKnown(name)
		if err == nil {
			err = s.equip(shadow, live)
		}
		if err != nil {
			return err
		}
		if live != nil {
			steps = append(steps, name.Quoted()+" TO "+retiredName(shadow.Name).Quoted())
		}
		steps = append(steps, shadow.Name.Quoted()+" TO "+name.Quoted())
	}
	return s.define(nil, "RENAME TABLE "+strings.Join(steps, ", "), true)
}

// strip undoes equip.
func (s *swap) strip() error {
	for _, shadow := range s.waiting {
		filled, err := s.loadKnown(shadow.Name)
		if err != nil {
			return err
		}
		if err := s.setForeignKeys(filled, nil); err != nil {
			return err
		}
		if err := s.dropTriggers(shadow.Name); err != nil {
			return err
		}
	}
	return nil
}

// equip takes a nil live table for a missing one.
func (s *swap) equip(shadow endpoint.Shadow, live *model.Table) error {
	filled, err := s.loadKnown(shadow.Name)
	if err != nil {
		return err
	}
	keys := successorsOf(shadow, live, filled, func(t *model.Table) []model.ForeignKey { return t.ForeignKeys },
		func(k model.ForeignKey) constraint { return constraint{k.Name, k.Columns, k.Cascades()} })
	for i, key := range keys {
		name, automatic := automaticOnShadow(shadow, foreignKeyInfix, key.Name)
		if !automatic {
			name, s.names = standIn(standInPrefix, key.Name), append(s.names, key.Name)
		}
		keys[i].Name = name
		// A reference to a shadow follows it through the rename.
		if at := slices.IndexFunc(s.waiting, func(other endpoint.Shadow) bool { return other.Table.Name == key.Parent }); at >= 0 {
			keys[i].Parent = s.waiting[at].Name
		}
	}
	if err := s.setForeignKeys(filled, keys); isPermanent(err) {
		return fmt.Errorf("the new %s cannot have its foreign keys: %w; mend their parents, or drop those that the source does not have", shadow.Table.Name, err)
	} else if err != nil || live == nil {
		return err
	}
	names, err := s.copyTriggers(live.Name, shadow.Name)
	s.names = append(s.names, names...)
	return err
}

// retire removes the old tables. An earlier call may have left foreign keys pointing at one that is gone.
func (s *swap) retire(repeated bool) error {
	var old []model.Name
	var steps []string
	for _, shadow := range s.shadows {
		name, retired := shadow.Table.Name, retiredName(shadow.Name)
		present, err := s.existing(name, retired)
		if err == nil && slices.Equal(present, []model.Name{retired}) {
			// MySQL 5.7 has crashed amid the round trip below, so this is the new table.
			err = s.define(nil, "RENAME TABLE "+retired.Quoted()+" TO "+name.Quoted(), true)
		}
		if err != nil {
			return err
		} else if len(present) > 0 {
			old, steps = append(old, retired), append(steps, name.Quoted()+" TO "+retired.Quoted(), retired.Quoted()+" TO "+name.Quoted())
		}
	}
	// Only this tells of children that the account cannot see.
	const parentOfForeignKey = 3730
	err := s.withSetting("foreign_key_checks", "1", "0", func() error { return s.dropTables(old...) })
	code := client.ErrorCode(err)
	referenced := code == parentOfForeignKey || code == mysql.ER_ROW_IS_REFERENCED || code == mysql.ER_ROW_IS_REFERENCED_2
	if referenced {
		err = s.dropTables(old...)
	}
	if err != nil || !referenced && !repeated || len(steps) == 0 {
		return err
	}
	// A table that takes a name gains the foreign keys that point there, and takes them along. So no child has to be altered.
	roundTrip := "RENAME TABLE " + strings.Join(steps, ", ")
	if err = s.define(nil, roundTrip, true); isPermanent(err) {
		if err := s.detach(s.shadows[0].Stale, old...); err != nil {
			return err
		}
		err = s.define(nil, roundTrip, true)
	}
	if isPermanent(err) {
		return fmt.Errorf("a foreign key of another table does not fit its new definition: %w; drop that foreign key", err)
	}
	return err
}

func (s *swap) settle(name model.Name) error {
	table, err := s.loadKnown(name)
	if err != nil || table == nil {
		return err
	}
	keys := slices.Clone(table.ForeignKeys)
	if slices.ContainsFunc(keys, func(k model.ForeignKey) bool { return strings.HasPrefix(k.Name, standInPrefix) }) {
		taken, err := s.constraintNames(name.Schema, "FOREIGN KEY")
		if err != nil {
			return err
		}
		for i, key := range keys {
			own, is := standsFor(standInPrefix, key.Name, s.names)
			if keys[i].Name = own; is && model.HasName(taken, own) {
				s.Log.Warnf("foreign key %s of %s gets another name on %s, where another table has one of that name", own, name, s.URL)
				keys[i].Name = displacedName(name, foreignKeyInfix, i+1)
			}
		}
		if err := s.setForeignKeys(table, keys); err != nil {
			return err
		}
	}
	return s.settleTriggers(name, s.names)
}
