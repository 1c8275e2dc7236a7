package offline

// VerifyReport describes a data directory that passed `binraft verify`.
type VerifyReport struct {
	Channel         string `json:"channel"`
	Member          string `json:"member"`
	Segments        int    `json:"segments"`
	Bytes           int64  `json:"bytes"`
	FirstIndex      uint64 `json:"first_index"`
	LastIndex       uint64 `json:"last_index"`
	CommitIndex     uint64 `json:"commit_index"`
	TornTail        bool   `json:"torn_tail"` // an unfinished write, which the next start cuts off
	Files           int    `json:"files"`
	Events          uint64 `json:"events"`
	Transactions    uint64 `json:"transactions"`
	ExecutedGTIDSet string `json:"executed_gtid_set"`
	// Channels has the directory's other channels.
	Channels []VerifyReport `json:"channels,omitempty"`
}

// RecoverReport says what `binraft recover` did, or would do.
type RecoverReport struct {
	Channel         string   `json:"channel"`
	Member          string   `json:"member"`
	DroppedMembers  []string `json:"dropped_members"`
	LastTerm        uint64   `json:"last_term"` // of the last entry: of two survivors, it decides before LastIndex
	LastIndex       uint64   `json:"last_index"`
	ExecutedGTIDSet string   `json:"executed_gtid_set"`
	DryRun          bool     `json:"dry_run"`
	// Channels has the directory's other channels.
	Channels []RecoverReport `json:"channels,omitempty"`
}
