package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"binraft/api/types"
)

func (c *Cluster) writeFailover(out series) {
	if c.Policy != nil {
		out.flag("failover_auto", c.Policy.Auto, "Whether automatic failover is on.")
		out.flag("failover_ready", c.Policy.Ready, "Whether the source would be replaced if it died now.")
	}
	var last float64
	if !c.LastAutomaticFailover.IsZero() {
		last = float64(c.LastAutomaticFailover.Unix())
	}
	out.gauge("failover_last_automatic_timestamp_seconds", last, "When an automatic failover was last done, or cancelled by an operator; 0 for never.")
	for _, instance := range c.Instances {
		writeInstance(out.with(prometheus.Labels{"name": instance.Name}), instance)
	}
}

// Instances are labelled "name", because Prometheus keeps "instance" for its own targets.
func writeInstance(out series, instance types.Instance) {
	for _, state := range []string{
		types.InstanceOK, types.InstanceLagging, types.InstanceBroken, types.InstanceUnreachable, types.InstanceFenced, types.InstanceDiverged,
	} {
		out.with(prometheus.Labels{"name": instance.Name, "role": instance.Role, "state": state}).
			flag("instance_state", instance.State == state, "1 for the state that the instance is in.")
	}
	out.flag("instance_maintenance", instance.Maintenance, "Whether the cluster only watches the instance.")
	out.flag("instance_cloning", instance.Cloning, "Whether the instance's data is being replaced by a clone.")
	out.gauge("instance_behind_transactions", float64(instance.Behind), "The cluster's transactions that the instance has not applied.")
	if instance.LagSeconds != nil {
		out.gauge("instance_lag_seconds", *instance.LagSeconds, "How far the instance is behind in what it has applied.")
	}
}

func writeRouter(out series, router *types.Router) {
	writePort(out, "write", router.WriteAddr, router.WriteConnections)
	writePort(out, "read", router.ReadAddr, router.ReadConnections)
	out.gauge("router_waiting_connections", float64(router.Waiting), "The clients that wait for a server to be passed to.")
	out.flag("router_failing", router.LastError != "", "Whether a port that should be open is not.")
}

func writePort(out series, port, addr string, connections int) {
	out = out.with(prometheus.Labels{"port": port})
	out.flag("router_open", addr != "", "Whether the port listens.")
	out.gauge("router_connections", float64(connections), "The clients of the port.")
}
