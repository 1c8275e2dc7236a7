package jobhost

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/internal/admin"
)

func TestARestartSetsNeitherTheCopyNorTheLagBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log progressLog
		tables := []admin.JobTable{{Name: "a", Rows: 5}, {Name: "b", Rows: 7, Done: true}}
		log.note(admin.JobProgress{Phase: "copying", CopyPercent: new(40.0), Tables: tables})
		log.note(admin.JobProgress{Phase: "checking", LastError: "refused"})
		require.Equal(t, admin.JobProgress{Phase: "copying", CopyPercent: new(40.0), Tables: tables, LastError: "refused"}, log.read())
		log.note(admin.JobProgress{Phase: "copying", CopyPercent: new(40.0), Tables: []admin.JobTable{tables[0]}})
		require.Equal(t, tables, log.read().Tables)

		log.note(admin.JobProgress{Phase: "streaming", LagSeconds: new(2.0)})
		time.Sleep(20 * time.Second)
		require.Equal(t, new(22.0), log.read().LagSeconds, "the process is stopped, or has crashed")
		log.note(admin.JobProgress{Phase: "checking"})
		log.note(admin.JobProgress{Phase: "streaming"})
		time.Sleep(time.Second)
		require.Equal(t, new(23.0), log.read().LagSeconds)
		log.note(admin.JobProgress{Phase: "streaming", LagSeconds: new(0.0)})
		require.Equal(t, new(0.0), log.read().LagSeconds)
	})
}
