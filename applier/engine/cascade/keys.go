package cascade

import (
	"encoding/binary"
	"slices"
	"strings"

	"binraft/applier/model"
)

// weigher is the part of rules.Rules that asks the source about collations.
type weigher interface {
	Weigh(column *model.Column, texts []string) ([]string, error)
}

// comparer tells which values of some columns MySQL takes for equal.
type comparer struct {
	source     weigher
	columns    []*model.Column
	equalities []model.Equality
	// letters has, by collation, the printable ASCII character of each weight.
	letters map[string]map[string]byte
}

func newComparer(source weigher, table *model.Table, positions []int) *comparer {
	c := &comparer{source: source, letters: map[string]map[string]byte{}}
	for _, i := range positions {
		c.columns, c.equalities = append(c.columns, &table.Columns[i]), append(c.equalities, table.Columns[i].Equality())
	}
	return c
}

func appendPart(joined []byte, part string) []byte {
	return append(binary.AppendUvarint(joined, uint64(len(part))), part...)
}

// fold returns a text that is the same only for equal keys. If two keys fold, it is the same whenever they are equal.
func (c *comparer) fold(key model.Row) (folded string, folds bool) {
	var joined []byte
	folds = true
	for j, equality := range c.equalities {
		text, does := equality.Fold(key[j].Text)
		joined, folds = appendPart(joined, text), folds && does
	}
	return string(joined), folds
}

// weigh returns texts that are the same for equal keys, and only for those. It asks the source.
func (c *comparer) weigh(keys []model.Row) ([]string, error) {
	joined := make([][]byte, len(keys))
	for j, equality := range c.equalities {
		texts := make([]string, len(keys))
		for n, key := range keys {
			if texts[n] = key[j].Text; equality.Exact {
				texts[n], _ = equality.Fold(texts[n])
			}
		}
		if !equality.Exact {
			var err error
			if texts, err = c.weighTexts(j, texts); err != nil {
				return nil, err
			}
		}
		for n := range keys {
			joined[n] = appendPart(joined[n], texts[n])
		}
	}
	weights := make([]string, len(keys))
	for n := range weights {
		weights[n] = string(joined[n])
	}
	return weights, nil
}

// weighTexts drops trailing spaces by their weight, which other characters may have too.
func (c *comparer) weighTexts(j int, texts []string) ([]string, error) {
	space, err := model.Encode(c.columns[j].Charset, " ")
	if err != nil {
		return nil, err
	}
	weights, err := c.source.Weigh(c.columns[j], append(slices.Clip(texts), space))
	if err != nil {
		return nil, err
	}
	space, weights = weights[len(texts)], weights[:len(texts)]
	for n := range weights {
		for c.equalities[j].Pads && space != "" && strings.HasSuffix(weights[n], space) {
			weights[n] = strings.TrimSuffix(weights[n], space)
		}
	}
	return weights, nil
}

// respell returns keys in which each text is in plain characters, if some such text may equal it: 'José' becomes 'jose'.
func (c *comparer) respell(keys []model.Row) ([]model.Row, error) {
	keys = slices.Clone(keys)
	for j, equality := range c.equalities {
		var texts []string
		var places []int
		for n, key := range keys {
			if _, folds := equality.Fold(key[j].Text); !folds && equality.Plain {
				texts, places = append(texts, key[j].Text), append(places, n)
			}
		}
		if texts == nil {
			continue
		}
		letters, err := c.lettersOf(c.columns[j])
		if err == nil {
			texts, err = c.source.Weigh(c.columns[j], texts)
		}
		if err != nil {
			return nil, err
		}
		for i, n := range places {
			if plain, is := spell(primary(c.columns[j], texts[i]), letters, equality); is {
				keys[n] = slices.Clone(keys[n])
				keys[n][j] = model.Of(plain)
			}
		}
	}
	return keys, nil
}

func (c *comparer) lettersOf(column *model.Column) (map[string]byte, error) {
	if letters := c.letters[column.Collation]; letters != nil {
		return letters, nil
	}
	var ascii []string
	for letter := ' '; letter <= '~'; letter++ {
		ascii = append(ascii, string(letter))
	}
	weights, err := c.source.Weigh(column, ascii)
	if err != nil {
		return nil, err
	}
	letters := map[string]byte{}
	for i, weight := range weights {
		letters[primary(column, weight)] = ascii[i][0]
	}
	c.letters[column.Collation] = letters
	return letters, nil
}

// primary leaves out the weights of accents and case, which follow those of the letters and a zero.
func primary(column *model.Column, weight string) string {
	for i := 0; strings.Contains(column.Collation, "_as_") && i+2 <= len(weight); i += 2 {
		if weight[i:i+2] == "\x00\x00" {
			return weight[:i]
		}
	}
	return weight
}

// spell returns the plain text that has a weight, if there is one.
func spell(weight string, letters map[string]byte, equality model.Equality) (string, bool) {
	// A Han character weighs its number. The Unicode algorithm gives that in two halves, of which the first has implicitBase added.
	const implicitBase, halfBits = 0xfb40, 15
	width := 0
	for one := range letters {
		width = max(width, len(one))
	}
	var text []rune
	for ; width > 0 && len(weight) >= width; weight = weight[width:] {
		if letter, is := letters[weight[:width]]; is {
			text = append(text, rune(letter))
			continue
		} else if width != 2 {
			return "", false
		}
		han := rune(weight[0])<<8 | rune(weight[1])
		if han&^1 == implicitBase && len(weight) >= 2*width {
			weight = weight[width:]
			han = han&1<<halfBits | rune(weight[0]&0x7f)<<8 | rune(weight[1])
		}
		if han < model.FirstPlainHan || !equality.IsPlain(han) {
			return "", false
		}
		text = append(text, han)
	}
	return string(text), weight == ""
}

// keySet is the keys of a search, without those that are known to equal an earlier one.
type keySet struct {
	*comparer
	keys []model.Row
	// places has the place of each key by its folded form, and byWeight by its weight, once those are needed.
	places, byWeight map[string]int
	// unfolded tells that some key does not fold.
	unfolded bool
}

func (c *comparer) newSet() *keySet { return &keySet{comparer: c, places: map[string]int{}} }

// add returns the key's place, and whether it is new.
func (s *keySet) add(key model.Row) (place int, added bool) {
	folded, folds := s.fold(key)
	if place, has := s.places[folded]; has {
		return place, false
	}
	s.places[folded], s.keys, s.unfolded = len(s.keys), append(s.keys, key), s.unfolded || !folds
	return len(s.keys) - 1, true
}

// match returns for each of some keys the place of the one that equals it, or -1. Only other spellings of texts that do not fold take the source.
func (s *keySet) match(keys []model.Row) ([]int, error) {
	places := make([]int, len(keys))
	var doubtful []model.Row
	var at []int
	for n, key := range keys {
		folded, folds := s.fold(key)
		place, has := s.places[folded]
		if places[n] = -1; !isPresent(key) {
			continue
		} else if has {
			places[n] = place
		} else if !folds || s.unfolded {
			doubtful, at = append(doubtful, key), append(at, n)
		}
	}
	if doubtful == nil {
		return places, nil
	}
	if s.byWeight == nil {
		weights, err := s.weigh(s.keys)
		if err != nil {
			return nil, err
		}
		s.byWeight = map[string]int{}
		for place, weight := range slices.Backward(weights) {
			s.byWeight[weight] = place
		}
	}
	weights, err := s.weigh(doubtful)
	for i, weight := range weights {
		if place, has := s.byWeight[weight]; has {
			places[at[i]] = place
		}
	}
	return places, err
}

func isPresent(key model.Row) bool {
	return !slices.ContainsFunc(key, func(v model.Value) bool { return v.Kind != model.Present })
}

func isKnown(values model.Row) bool {
	return !slices.ContainsFunc(values, func(v model.Value) bool { return !v.Known() })
}
