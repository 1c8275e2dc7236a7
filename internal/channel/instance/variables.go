package instance

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sqllex"
)

// The variables that the cluster may persist, as conditions on their names.
const (
	AccessVariables = "variable_name IN ('read_only', 'super_read_only')"
	SourceVariables = "(variable_name = 'event_scheduler' OR variable_name REGEXP '^rpl_semi_sync_(source|master)_(enabled|timeout|wait_)')"
)

// CanPersist tells whether the server has SET PERSIST.
func CanPersist(server *client.Conn) bool { return server.AtLeast(8, 0, 0) }

// Persist makes the assignments, in order, so that they outlast a restart where the server can.
func Persist(server *client.Conn, assignments ...string) error {
	set := "SET GLOBAL "
	if CanPersist(server) {
		set = "SET PERSIST "
	}
	for _, assignment := range assignments {
		if err := server.Exec(set + assignment); err != nil {
			return err
		}
	}
	return nil
}

func assignment(name, value string) string {
	if _, err := strconv.ParseUint(value, 10, 64); err != nil {
		value = sqllex.QuoteString(value)
	}
	return name + " = " + value
}

// ReadGlobals returns the present values of a kind of variables.
func ReadGlobals(server *client.Conn, which string) (map[string]string, error) {
	return server.Pairs("SHOW GLOBAL VARIABLES WHERE " + which)
}

// ReadPersisted returns the persisted values of a kind of variables.
func ReadPersisted(server *client.Conn, which string) (map[string]string, error) {
	if !CanPersist(server) {
		return nil, nil
	}
	return server.Pairs("SELECT variable_name, variable_value AS value FROM performance_schema.persisted_variables WHERE " + which)
}

// RestorePersisted makes the persisted variables of a kind what they were. It may change their present values too.
func RestorePersisted(server *client.Conn, which string, was map[string]string) error {
	now, err := ReadPersisted(server, which)
	for _, name := range slices.Sorted(maps.Keys(now)) {
		if value, had := was[name]; !had {
			err = errors.Join(err, server.Exec("RESET PERSIST IF EXISTS "+name))
		} else if value != now[name] {
			err = errors.Join(err, Persist(server, assignment(name, value)))
		}
	}
	return err
}

// RestoreGlobals makes the present values of a kind of variables what they were.
func RestoreGlobals(server *client.Conn, which string, was map[string]string) error {
	now, err := ReadGlobals(server, which)
	for _, name := range slices.Sorted(maps.Keys(now)) {
		if value, had := was[name]; !had { // its plugin is new
			err = errors.Join(err, server.Exec("SET GLOBAL "+name+" = DEFAULT"))
		} else if value != now[name] {
			err = errors.Join(err, server.Exec("SET GLOBAL "+assignment(name, value)))
		}
	}
	return err
}

// SetAccess lasts until the server restarts. A persisted OFF would beat --super-read-only and my.cnf.
func SetAccess(server *client.Conn, access client.Access) error {
	return server.Exec(fmt.Sprintf("SET GLOBAL super_read_only = %t", access.SuperReadOnly), fmt.Sprintf("SET GLOBAL read_only = %t", access.ReadOnly))
}

// ShutOutWriters returns once the commits under way have ended. It fails while one waits for its ACK.
func ShutOutWriters(server *client.Conn) error { return server.Exec("SET GLOBAL super_read_only = ON") }

// installSemiSync returns the server's plugin, which it installs if there is none.
func installSemiSync(server *client.Conn) (client.SemiSync, error) {
	installed, err := server.SemiSync()
	if err != nil || installed.Plugin != "" {
		return installed, err
	}
	installed.Plugin = semiSyncGeneration(server)
	// What a privileged account commits meanwhile is found as an errant transaction.
	return installed, whilePrivilegedMayWrite(server, func() error { return server.Exec(semiSyncPlugin(server).installSQL()) })
}

// DisableSemiSync reports success to every commit that waits, so the caller must know that none does.
func DisableSemiSync(server *client.Conn) error {
	installed, err := server.SemiSync()
	if err != nil || !installed.Enabled {
		return err
	}
	return Persist(server, installed.Variable("enabled")+" = OFF")
}

// SetSemiSync gives a fenced server the semi-sync settings of a source, and first the plugin if it has none.
func SetSemiSync(server *client.Conn, want client.SemiSync) error {
	return setSemiSync(server, want, 1) // the cluster is its only replica so far
}

func setSemiSync(server *client.Conn, want client.SemiSync, replicas uint64) error {
	plugin, err := installSemiSync(server)
	if err != nil {
		return err
	}
	return Persist(server,
		fmt.Sprintf("%s = %d", plugin.Variable("timeout"), want.TimeoutMillis),
		fmt.Sprintf("%s = %t", plugin.Variable("wait_no_replica"), want.WaitNoReplica),
		fmt.Sprintf("%s = %s", plugin.Variable("wait_point"), sqllex.QuoteString(want.WaitPoint)),
		fmt.Sprintf("%s = %d", plugin.Variable("wait_for_replica_count"), replicas),
		fmt.Sprintf("%s = %t", plugin.Variable("enabled"), want.Enabled))
}
