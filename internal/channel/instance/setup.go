package instance

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
)

// Setup is what seldom changes. It is read every few seconds and after each change, and never waits behind a commit.
// Whatever the login may not read counts as not set up, and shows in Unfit.
type Setup struct {
	// Unfit says, on one line and with the fix, why the server cannot be promoted: for its settings, or the admin's grants.
	Unfit string
	// Unmanaged tells that the login lacks a grant without which this package's changes fail. Unfit has the GRANT statement.
	Unmanaged bool
	// Prepared tells that Prepare has nothing left to do.
	Prepared bool
	// Members are the addresses in its list of sources, sorted. HasMemberList is false for a version without such a list.
	Members       []string
	HasMemberList bool
	// Blocked says what has kept clients from committing for over the given time, such as a global read lock or a full disk.
	Blocked string
	// LastClone identifies its last clone as the recipient, if that has completed. MySQL remembers
	// only one, so it is "" again from the start of the next, and stays so if that fails.
	LastClone string
	// Cloning tells that it is receiving a clone now, and HalfCloned that one failed after it had dropped the data.
	Cloning, HalfCloned bool
	// NoClone says why it can neither give nor take a clone: its version, the plugin's file, or a grant. It is "" if it can,
	// or may once it is prepared.
	NoClone string
}

// ReadSetup reads how a server is set up.
func ReadSetup(conn *client.Conn, blockedAfter time.Duration) (Setup, error) {
	account, err := grants.Read(conn)
	if err != nil {
		return Setup{}, err
	}
	missing, err := missingPlugins(conn)
	if err != nil {
		return Setup{}, err
	}
	setup := Setup{HasMemberList: hasMemberList(conn), Unmanaged: len(account.GrantsFor(needsToManage(conn)...)) > 0}
	if setup.Prepared, err = isPrepared(conn, missing); err != nil && !denied(err) {
		return Setup{}, err
	}
	if setup.Unfit, err = whyUnfit(conn, account, slices.Contains(missing, semiSyncPlugin(conn))); err != nil {
		return Setup{}, err
	}
	sessions, err := listSessions(conn)
	if err != nil {
		return Setup{}, err
	}
	setup.Blocked = whatBlocks(sessions, blockedAfter)
	sources, err := listSources(conn)
	if err != nil && !denied(err) {
		return Setup{}, err
	}
	for _, source := range sources {
		setup.Members = append(setup.Members, source.addr)
	}
	slices.Sort(setup.Members)
	if err := setup.readClone(conn, account, !slices.Contains(missing, clonePlugin())); err != nil && !denied(err) {
		return Setup{}, err
	}
	return setup, nil
}

func whyUnfit(conn *client.Conn, account *grants.Account, lacksSemiSync bool) (string, error) {
	variables, err := conn.Pairs("SHOW GLOBAL VARIABLES WHERE variable_name IN " +
		"('replica_skip_errors', 'slave_skip_errors', 'log_replica_updates', 'log_slave_updates', 'event_scheduler')")
	if err != nil {
		return "", err
	}
	needs, hasEvents := append(needsToManage(conn), needToSeeEvents()), false
	// Events matter only to a server that could not run them.
	if variables["event_scheduler"] == "DISABLED" || !account.Meets(needToEnableEvents()) {
		found, err := conn.Value("EXISTS (SELECT 1 FROM information_schema.events)")
		if err != nil {
			return "", err
		}
		if hasEvents = found == "1"; hasEvents {
			needs = append(needs, needToEnableEvents())
		}
	}
	if statements := account.GrantsFor(needs...); len(statements) > 0 {
		return "the admin login lacks privileges; " + whereToGrant + strings.Join(statements, " "), nil
	}
	channels, err := conn.Channels()
	if err != nil {
		return "", err
	}
	filters, err := filtersOfReplica(conn)
	if err != nil {
		return "", err
	}
	reasons := unfitSettings(variables, channels, filters, hasEvents)
	if lacksSemiSync {
		reasons = append(reasons, "it lacks the semi-sync plugin; if the cluster does not install it, see why this fails on it: "+semiSyncPlugin(conn).installSQL())
	}
	return strings.Join(reasons, "; and "), nil
}

// unfitSettings finds what would have a server lose rows, or stall, as the source.
func unfitSettings(variables client.Row, channels []client.Channel, filters client.BinlogFilters, hasEvents bool) (reasons []string) {
	if filters.Any() {
		reasons = append(reasons, fmt.Sprintf("it has %s, so some of its commits would reach nobody; restart it without that", filters))
	}
	if variables.Any("log_replica_updates", "log_slave_updates") != "ON" {
		reasons = append(reasons, "it does not log what it applies; restart it with log_replica_updates (log_slave_updates)")
	}
	if skipped := variables.Any("replica_skip_errors", "slave_skip_errors"); skipped != "" && skipped != "OFF" {
		reasons = append(reasons, fmt.Sprintf("it has replica_skip_errors=%s, so it may lack rows; restart it without that, and rebuild it", skipped))
	}
	if slices.ContainsFunc(channels, func(c client.Channel) bool { return c.Filtered }) {
		reasons = append(reasons, "it has replication filters, so it may lack rows; remove them, and rebuild it")
	}
	if slices.ContainsFunc(channels, func(c client.Channel) bool { return c.Delayed }) {
		reasons = append(reasons, "it is a delayed replica; set its SOURCE_DELAY to 0")
	}
	if len(ownChannels(channels)) > 1 {
		reasons = append(reasons, "it replicates from several sources; remove the other channels")
	}
	if hasEvents && variables["event_scheduler"] == "DISABLED" {
		reasons = append(reasons, "it has event_scheduler=DISABLED, so the scheduled events would not run; restart it with OFF or ON")
	}
	return reasons
}

// filtersOfReplica returns none for a semi-sync source, where the answer can wait for an ACK. The syncer reads those of its source.
func filtersOfReplica(conn *client.Conn) (client.BinlogFilters, error) {
	if semiSync, err := conn.SemiSync(); err != nil || semiSync.Enabled {
		return client.BinlogFilters{}, err
	}
	return conn.BinlogFilters()
}
