package failover

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sqllex"
)

// The variables that a failover may persist, as conditions on their names.
const (
	accessVariables = "variable_name IN ('read_only', 'super_read_only')"
	sourceVariables = "(variable_name = 'event_scheduler' OR variable_name REGEXP '^rpl_semi_sync_(source|master)_(enabled|timeout|wait_)')"
)

func canPersist(server *client.Conn) bool { return server.AtLeast(8, 0, 0) }

// persist makes the assignments, in order, so that they outlast a restart where the server can.
func persist(server *client.Conn, assignments ...string) error {
	set := "SET GLOBAL "
	if canPersist(server) {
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

func readGlobals(server *client.Conn, which string) (map[string]string, error) {
	return server.Pairs("SHOW GLOBAL VARIABLES WHERE " + which)
}

func readPersisted(server *client.Conn, which string) (map[string]string, error) {
	if !canPersist(server) {
		return nil, nil
	}
	return server.Pairs("SELECT variable_name, variable_value AS value FROM performance_schema.persisted_variables WHERE " + which)
}

// restorePersisted makes the persisted variables of a kind what they were. It may change their present values too.
func restorePersisted(server *client.Conn, which string, was map[string]string) error {
	now, err := readPersisted(server, which)
	for _, name := range slices.Sorted(maps.Keys(now)) {
		if value, had := was[name]; !had {
			err = errors.Join(err, server.Exec("RESET PERSIST IF EXISTS "+name))
		} else if value != now[name] {
			err = errors.Join(err, persist(server, assignment(name, value)))
		}
	}
	return err
}

func restoreGlobals(server *client.Conn, which string, was map[string]string) error {
	now, err := readGlobals(server, which)
	for _, name := range slices.Sorted(maps.Keys(now)) {
		if value, had := was[name]; !had { // its plugin is new
			err = errors.Join(err, server.Exec("SET GLOBAL "+name+" = DEFAULT"))
		} else if value != now[name] {
			err = errors.Join(err, server.Exec("SET GLOBAL "+assignment(name, value)))
		}
	}
	return err
}

// setAccess lasts until the server restarts. A persisted OFF would beat --super-read-only and my.cnf.
func setAccess(server *client.Conn, access client.Access) error {
	return server.Exec(fmt.Sprintf("SET GLOBAL super_read_only = %t", access.SuperReadOnly), fmt.Sprintf("SET GLOBAL read_only = %t", access.ReadOnly))
}

// shutOutWriters returns once the commits under way have ended. It fails while one waits for its ACK.
func shutOutWriters(server *client.Conn) error { return server.Exec("SET GLOBAL super_read_only = ON") }

// installSemiSync returns the server's plugin, which it installs if there is none.
func installSemiSync(server *client.Conn) (client.SemiSync, error) {
	installed, err := server.SemiSync()
	if err != nil || installed.Plugin != "" {
		return installed, err
	}
	installed.Plugin = "master"
	if server.AtLeast(8, 0, 26) {
		installed.Plugin = "source"
	}
	// INSTALL PLUGIN writes a table. read_only stays on meanwhile, and repoint finds what privileged accounts commit.
	err = server.Exec("SET GLOBAL super_read_only = OFF", fmt.Sprintf("INSTALL PLUGIN rpl_semi_sync_%[1]s SONAME 'semisync_%[1]s.so'", installed.Plugin))
	return installed, errors.Join(err, shutOutWriters(server))
}

// disableSemiSync reports success to every commit that waits, so the caller must know that none does.
func disableSemiSync(server *client.Conn) error {
	installed, err := server.SemiSync()
	if err != nil || !installed.Enabled {
		return err
	}
	return persist(server, installed.Variable("enabled")+" = OFF")
}
