// Package unattended tests that a job goes on with nobody watching: through resyncs, edits of its
// file, online schema changes, and all the DDL and DML that a native replica applies.
package unattended
