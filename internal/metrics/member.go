package metrics

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"binraft/api/types"
	"binraft/raftnode"
	"binraft/storage"
)

// Snapshot is a member at the moment of a scrape.
type Snapshot struct {
	Ready bool
	// Incomplete tells that a part failed or came too late, and is left out.
	Incomplete                 bool
	Raft                       raftnode.Status
	Term                       uint64
	AppliedBytes, Transactions int64
	// LastCommit is in Unix seconds, and 0 before the first transaction.
	LastCommit int64
	Damaged    bool
	Repaired   int64
	Disk       *storage.Usage // nil if the file system did not say
	Readers    []types.Slave
	Router     *types.Router // nil if it came too late
	// Cluster is nil unless the member leads, so that each of its series has one origin.
	Cluster *Cluster
}

func (s Snapshot) write(out series) {
	out.flag("ready", s.Ready, "Whether clients should use this member, as /readyz says.")
	out.flag("scrape_complete", !s.Incomplete, "Whether every part of this scrape answered in time.")
	s.writeRaft(out)
	s.writeLog(out)
	if d := s.Disk; d != nil {
		out.gauge("disk_used_bytes", float64(d.Bytes), "The size of the log.")
		out.gauge("disk_free_bytes", float64(d.Free), "The free space of the log's file system.")
		out.gauge("disk_room_bytes", float64(d.Room), "How much more the log can take, in whole segments and the rest of the open one.")
		out.flag("disk_full", s.Raft.DiskFull != nil, "Whether this member has left Raft until it has space.")
	}
	out.gauge("readers", float64(len(s.Readers)), "The clients that read the binlog from this member.")
	for _, reader := range s.Readers {
		writeReader(out, reader)
	}
	if s.Router != nil {
		writeRouter(out, s.Router)
	}
	if s.Cluster != nil {
		s.Cluster.write(out)
	}
}

func (s Snapshot) writeRaft(out series) {
	self, _ := s.Raft.Membership.ByID(s.Raft.ID)
	voters := len(s.Raft.Membership.Voters())
	out.flag("raft_has_leader", s.Raft.Leader != 0, "Whether this member knows a leader.")
	out.flag("raft_is_leader", s.Raft.Leading != 0, "Whether this member leads.")
	out.flag("raft_is_voter", !self.Learner, "Whether this member votes.")
	out.gauge("raft_term", float64(s.Term), "The term, which rises with each election.")
	out.gauge("raft_commit_index", float64(s.Raft.Commit), "The last entry that this member knows to be committed.")
	out.gauge("raft_applied_index", float64(s.Raft.Applied), "The last entry that this member has applied.")
	out.gauge("raft_voters", float64(voters), "The voters in the membership.")
	out.gauge("raft_learners", float64(len(s.Raft.Membership.Members)-voters), "The learners in the membership.")
}

func (s Snapshot) writeLog(out series) {
	out.counter("ingest_bytes_total", s.AppliedBytes, "The bytes of the entries that this member has applied.")
	out.counter("ingest_transactions_total", s.Transactions, "The transactions in this member's executed GTID set.")
	if s.LastCommit != 0 {
		out.gauge("ingest_last_commit_timestamp_seconds", float64(s.LastCommit), "When the source committed this member's newest transaction.")
	}
	out.flag("log_damaged", s.Damaged, "Whether this member has damage in its log that it has not mended.")
	out.counter("log_mended_total", s.Repaired, "The damaged places in its log that this member has mended.")
}

func writeReader(out series, reader types.Slave) {
	out = out.with(prometheus.Labels{
		"user": reader.User, "addr": reader.RemoteAddr,
		"server_id":  strconv.FormatUint(uint64(reader.ServerID), 10),
		"connection": strconv.FormatUint(uint64(reader.ConnectionID), 10),
	})
	out.gauge("reader_lag_bytes", float64(reader.LagBytes), "The binlog that this member has and has not sent to the reader.")
	out.counter("reader_sent_bytes_total", reader.SentBytes, "The bytes sent to the reader on this connection.")
}
