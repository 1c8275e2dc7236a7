package decide

import (
	"binraft/api/types"
	"binraft/internal/channel/liveness"
	"binraft/internal/channel/router"
)

// maxUnverified is how old the news may be that the source waits for the cluster, for a lease to pass its replies on.
// So they pass for at most this and one router.Lease after it has lost the syncer. It leaves a question one interval to be answered.
const maxUnverified = 2 * liveness.Interval

// Route returns where the write port and the read port lead.
func Route(v *View) router.Route {
	settings := v.Settings
	route := router.Route{Fences: settings.Fences()}
	source, _ := v.source()
	for instance, seen := range v.each {
		if instance == source || instance.Maintenance {
			continue
		}
		route.NoReplicaList = route.NoReplicaList || seen.Series == 0 && seen.Error == "" && seen.Silence < probeTime
		switch health, _ := Health(v, instance, seen); {
		case health == types.InstanceOK && seen.Silence < router.Lease:
			route.Replicas = append(route.Replicas, router.Target{Name: instance.Name, Addr: instance.Addr})
		case health == types.InstanceOK, health == types.InstanceLagging, v.inFailover(instance):
			route.Lagging = append(route.Lagging, router.Target{Name: instance.Name, Addr: instance.Addr})
		}
	}
	switch {
	case settings.Fenced():
		route.Hold = "a failover is under way"
	case settings.Syncer.Source.Addr == "":
		route.Hold = "the cluster has no source"
	default:
		route.Source.Addr, route.Hold = settings.Syncer.Source.Addr, v.whyHold()
		if source != nil {
			route.Source.Name = source.Name
		}
	}
	return route
}

// whyHold keeps the source's replies from its clients whenever one could be an OK that a failover would then lose.
// A source without its semi-sync replica answers OK to every waiting commit when it is stopped cleanly.
func (v *View) whyHold() string {
	own := v.ownVote()
	if v.Settings.Policy().Auto && v.Settings.Seen.Safety.Lossless {
		if !v.Syncer.Connected || !v.Syncer.Sampled || own.Detached {
			return "the cluster is not attached to the source"
		} else if own.Async {
			return "the source has stopped waiting for the cluster"
		} else if own.Unverified >= maxUnverified {
			return "the source does not answer the leader"
		}
	}
	source, seen := v.source()
	switch {
	case source == nil || source.Maintenance:
		return ""
	case v.unreachable(seen) && !v.Syncer.Connected:
		return "the source does not answer the leader"
	case seen.Error == "" && v.awaitsOpening(source, seen):
		return "the source is not open for writes yet"
	}
	return ""
}
