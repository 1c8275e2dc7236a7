package host

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
)

func TestARestartSetsNeitherTheCopyNorTheLagBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log progressLog
		tables := []types.JobTable{{Name: "a", Rows: 5}, {Name: "b", Rows: 7, Done: true}}
		log.note(types.JobProgress{Phase: "copying", CopyPercent: new(40.0), Tables: tables})
		log.note(types.JobProgress{Phase: "checking", LastError: "refused"})
		require.Equal(t, types.JobProgress{Phase: "copying", CopyPercent: new(40.0), Tables: tables, LastError: "refused"}, log.read())
		log.note(types.JobProgress{Phase: "copying", CopyPercent: new(40.0), Tables: []types.JobTable{tables[0]}})
		require.Equal(t, tables, log.read().Tables)

		log.note(types.JobProgress{Phase: "streaming", LagSeconds: new(2.0)})
		time.Sleep(20 * time.Second)
		require.Equal(t, new(22.0), log.read().LagSeconds, "the process is stopped, or has crashed")
		log.note(types.JobProgress{Phase: "checking"})
		log.note(types.JobProgress{Phase: "streaming"})
		time.Sleep(time.Second)
		require.Equal(t, new(23.0), log.read().LagSeconds)
		log.note(types.JobProgress{Phase: "streaming", LagSeconds: new(0.0)})
		require.Equal(t, new(0.0), log.read().LagSeconds)
	})
}
