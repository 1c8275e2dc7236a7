package rules

// PlaceInputs returns the positions in From of the columns that tell whether a row reaches a target, on which shard, and under which key.
func (r *Route) PlaceInputs() (positions []int) {
	var computed []*expression
	for _, i := range r.To.Identity() {
		if r.Origin[i] >= 0 {
			positions = append(positions, r.Origin[i])
		} else {
			computed = append(computed, r.computed[i])
		}
	}
	for _, e := range r.expressions(computed) {
		positions = append(positions, e.reads...)
	}
	return positions
}
