// Package files tests that pyarrow and DuckDB read the files that a job writes, and that a job
// reads theirs. The tests have the compat tag, as they need Python.
package files
