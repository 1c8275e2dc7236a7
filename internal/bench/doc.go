// Package bench measures binraft beside MySQL 8.4 and prints a table of the
// targets. Its code is behind the bench build tag and needs Linux:
//
//	make bench              # every measure
//	make bench RUN=Ingest   # those whose name matches
//
// All servers run on this machine with their own default sizes and durability.
// The sysbench backlog is generated once and kept in the cache folder.
package bench
