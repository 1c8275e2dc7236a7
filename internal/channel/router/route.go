package router

// Route is where the leader sends clients.
type Route struct {
	// Source is the zero Target while a failover keeps the write ports closed, and before there is a source.
	Source Target `json:"source"`
	// Fences is state.Settings.Fences. A connection to the source ends when that or the source's address changes.
	Fences uint64 `json:"fences"`
	// Hold says why the source's replies may not be passed on now, or is "". Its connections stay open, and new ones wait.
	// It also says why there is no Source.
	Hold string `json:"hold,omitempty"`
	// Replicas are those within the lag bound. Without any, the read port leads to Source.
	Replicas []Target `json:"replicas,omitempty"`
	// Lagging are sound replicas beyond the bound. They keep their connections, and get no new ones.
	// A connection of the read port to any other replica ends. NoReplicaList means that a new leader does not know yet.
	Lagging       []Target `json:"lagging,omitempty"`
	NoReplicaList bool     `json:"no_replica_list,omitempty"`
}

// Target is a MySQL server. Name is "" for a source that is no instance.
type Target struct {
	Name string `json:"name"`
	Addr string `json:"addr"`
}
