package preflight

// Tests that use package rules must be outside this package, which rules depends on.

type Inspection = inspection

var (
	BlockingFilter = (*inspection).blockingFilter
	RefuseFilters  = (*inspection).refuseFilters
	IDsCollide     = idsCollide
)
