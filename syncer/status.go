package syncer

import (
	"cmp"

	"github.com/google/uuid"

	"binraft/api/types"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sslmode"
)

// Status describes the syncer. On a member that does not lead, it is never connected.
func (s *Syncer) Status() types.SyncerStatus {
	settings := s.config.State.Settings()
	status := describe(settings, s.config.State.Progress())
	if live, _ := s.Live(); settings.Syncer.Running && live.Generation == settings.Generation {
		status.Connected, status.LagSeconds, status.Warnings = live.Connected, live.Lag, append(status.Warnings, live.Warnings...)
		if live.Connected {
			status.Lossless, status.LosslessReason, status.TLSInUse = live.Lossless, live.Reason, live.TLS
		}
		if live.TLS == client.NoTLS && settings.Syncer.Source.TLS.Preferred() {
			status.Warnings = append(status.Warnings, "the source offers no usable TLS (1.2 or later), so its binlog crosses the network in plain text; "+
				"turn TLS on there, or accept this with --tls disabled")
		}
		if live.Stall != "" {
			status.Warnings = append(status.Warnings, live.Stall)
		}
		if live.Err != nil {
			status.LastError = live.Err.Error()
		}
	}
	if reason := whyFiltered(client.FiltersIn(settings.Seen.Variables)); reason != "" {
		status.Warnings = append(status.Warnings, reason)
	}
	if reason := s.pause.Load(); reason != nil {
		status.Warnings = append(status.Warnings, *reason)
	}
	return status
}

func describe(settings *state.Settings, progress state.Progress) types.SyncerStatus {
	wanted, replica := settings.Syncer, settings.Replica()
	status := types.SyncerStatus{
		MySQLAddr: wanted.Source.Addr, MySQLUser: wanted.Source.User, SemiSync: wanted.SemiSync,
		SyncerID: replica.ServerID, SyncerUUID: replica.UUID.String(), TLS: types.TLS(wanted.Source.TLS).Status(),
		StartFrom: cmp.Or(wanted.StartFrom, types.StartEarliest), BytesPerSecond: wanted.BytesPerSecond, AcceptMissing: wanted.AcceptMissing.String(),
		Progress: DescribeProgress(progress, wanted.Running), SourceVersion: settings.Seen.Version,
		LosslessReason: "the syncer is not connected to the source", LastError: wanted.Halted, Warnings: []string{},
	}
	status.TLS.Mode = cmp.Or(status.TLS.Mode, sslmode.Preferred)
	if settings.Seen.UUID != uuid.Nil {
		status.SourceUUID = settings.Seen.UUID.String()
	}
	return status
}

// DescribeProgress puts a member's history in the words of the REST API.
func DescribeProgress(progress state.Progress, running bool) types.Progress {
	described := types.Progress{
		Status: runningWord(running), CurrentGTID: progress.LastGTID.String(),
		ExecutedGTIDSet: progress.Executed.String(), PurgedGTIDSet: progress.Purged.String(), LastFilePosition: progress.Offset,
	}
	if progress.File > 0 {
		described.LastBinlogFile = binlog.FileName(progress.File)
	}
	return described
}

func runningWord(running bool) string {
	if running {
		return types.StatusRunning
	}
	return types.StatusStopped
}
