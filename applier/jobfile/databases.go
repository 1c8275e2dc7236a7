package jobfile

import "slices"

// WritesToDatabase tells whether some target is MySQL or PostgreSQL.
func (j *Job) WritesToDatabase() bool {
	return slices.ContainsFunc(j.Targets, func(target Target) bool { return slices.ContainsFunc(target.Shards, URL.IsDatabase) })
}
