package preflight

// Tests that use package rules must be outside this package, which rules depends on.

type Inspection = inspection

var (
	ObstructingFilter = (*inspection).obstructingFilter
	JudgeFilters      = (*inspection).judgeFilters
	IDsCollide        = idsCollide
)
