// Package bench measures binraft beside MySQL 8.4 and prints a table of the
// targets. Its code is behind the bench build tag and needs Linux:
//
//	make bench              # every measure
//	make bench RUN=Ingest   # those whose name matches
//	make bench SCALE=0.01   # with small backlogs and tables, to try the code
//
// All servers run on this machine. Those whose speed is measured have their own
// default sizes and durability. The sysbench backlogs and tables are generated
// once and kept in the cache folder.
package bench
