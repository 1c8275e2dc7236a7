package binlogserver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"binraft/internal/channel/state"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
)

// askTimeout keeps a silent source from delaying a dump until its client gives up.
const askTimeout = 2 * time.Second

// checkDivergence refuses a client with transactions that a source of the cluster wrote and that
// the cluster will never get: the stream would be applied to other rows than it was made on.
// A client may just as well be ahead of the member or of the cluster, so both are asked first.
func (d *dump) checkDivergence() error {
	if !d.request.byGTID || d.request.file != "" {
		return nil // as on MySQL, the set of such a request only filters
	}
	server, client := d.session.server, d.session.describe()
	present, former := d.extraGTIDs(client.UUID)
	var err error
	if !present.Empty() || !former.Empty() {
		err = d.sync()
		present, former = d.extraGTIDs(client.UUID)
	}
	extra := present.Union(former)
	if err == nil && !extra.Empty() {
		extra, err = d.absentFromSource(extra)
	}
	switch {
	case err != nil && !former.Empty():
		server.divergedReplicas.note(client, former, fmt.Sprintf("it has transactions of a former source that the cluster lacks, and the present source cannot be asked for them: %s", shortSet(former)))
		return fmt.Errorf("cannot tell whether the client has diverged: %w", err)
	case err != nil || extra.Empty():
		// Being ahead of a source that has died is normal, until another takes its place.
		server.divergedReplicas.forget(client)
		return nil
	}
	server.divergedReplicas.note(client, extra, fmt.Sprintf("it has diverged, with transactions that the cluster never had: %s; rebuild it from a copy of the source", shortSet(extra)))
	return fatal("The replica has diverged: it has transactions that neither the cluster nor its source has: '%s'. "+
		"Rebuild it from a copy of the source; if they changed no rows, commit empty transactions with these GTIDs on the source instead", shortSet(extra))
}

// shortSet leaves room for the advice in the 512 bytes of a replica's last error.
func shortSet(set gtid.Set) string {
	const most = 200
	text := set.String()
	if len(text) > most {
		return text[:most] + "…"
	}
	return text
}

// extraGTIDs returns the client's transactions that this member lacks, of the present source and of former ones.
// Others are no concern of the cluster's, such as those of a replica's other channels.
func (d *dump) extraGTIDs(replicaUUID string) (present, former gtid.Set) {
	settings := d.history.State.Settings()
	replica, _ := uuid.Parse(replicaUUID)
	if settings.Failover.Active() && settings.Failover.CandidateUUID == replica {
		return present, former // the failover has already checked its candidate's GTIDs
	}
	progress := d.history.State.Progress()
	extra := d.request.have.Subtract(progress.Executed)
	if extra.Empty() {
		return present, former
	}
	for _, id := range formerSources(settings, progress, replica) {
		former = former.Union(extra.OfUUID(id))
	}
	present = extra.OfUUID(settings.Seen.UUID)
	return present, former.Subtract(present)
}

func formerSources(settings *state.Settings, progress state.Progress, replica uuid.UUID) (ids []uuid.UUID) {
	for _, mark := range progress.Marks {
		if mark.File.UUID != settings.Seen.UUID {
			ids = append(ids, mark.File.UUID, mark.GTID.SID.UUID) // the two differ under Group Replication
		}
	}
	if settings.Failover != nil {
		ids = append(ids, settings.Failover.OldUUID)
	}
	// It may have been the source before the cluster was there.
	if !progress.Executed.OfUUID(replica).Empty() {
		ids = append(ids, replica)
	}
	return ids
}

// absentFromSource returns the part of a set that the source neither holds nor is replicating.
func (d *dump) absentFromSource(set gtid.Set) (gtid.Set, error) {
	settings := d.history.State.Settings()
	ctx, cancel := context.WithTimeout(d.session.ctx, askTimeout)
	defer cancel()
	conn, err := client.Connect(ctx, settings.Syncer.Source)
	if err != nil {
		return set, err
	}
	defer conn.Quit()
	id, idErr := conn.Value("@@GLOBAL.server_uuid")
	channels, channelsErr := conn.Channels()
	groups, groupsErr := conn.GroupUUIDs()
	holdings, holdingsErr := conn.Holdings()
	if err := errors.Join(idErr, channelsErr, groupsErr, holdingsErr); err != nil {
		return set, err
	}
	if now := d.history.State.Settings(); id != now.Seen.UUID.String() || now.Generation != settings.Generation {
		return set, errors.New("the cluster is changing to another source")
	}
	if slices.ContainsFunc(channels, func(c client.Channel) bool { return c.Receiving || c.Applying }) {
		set = set.OfUUID(settings.Seen.UUID)
	}
	for _, group := range groups {
		set = set.Subtract(set.OfUUID(group)) // another member of the group may be ahead
	}
	return set.Subtract(holdings), nil
}
