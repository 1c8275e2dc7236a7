package instance

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/internal/mysql/client"
)

// netTimeout is the seconds of silence after which a replica leaves its member, which sends a heartbeat each second.
const netTimeout = 3

func netTimeoutVariable(conn *client.Conn) string {
	if conn.AtLeast(8, 0, 26) {
		return "replica_net_timeout"
	}
	return "slave_net_timeout"
}

// Prepare has the server start read-only, without changing whether it takes writes now, and installs the semi-sync and clone plugins.
// A plugin whose file is missing is left out. Nothing enters the binlog. No commit may be waiting on it.
func Prepare(conn *client.Conn) error {
	if CanPersist(conn) {
		// Both, as a persisted OFF of either would turn super_read_only off.
		if err := conn.Exec("SET PERSIST_ONLY read_only = ON", "SET PERSIST_ONLY super_read_only = ON"); err != nil {
			return err
		}
	}
	missing, err := missingPlugins(conn)
	if err != nil {
		return err
	}
	if len(missing) > 0 {
		err := whilePrivilegedMayWrite(conn, func() error {
			for _, plugin := range missing {
				if err := conn.Exec(plugin.installSQL()); err != nil && !cannotLoad(err) {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	// This comes last, so isPrepared can tell by it that the plugins were tried.
	return Persist(conn, fmt.Sprintf("%s = %d", netTimeoutVariable(conn), netTimeout))
}

// isPrepared takes the plugins that the server lacks. They are tried once in each run of the server.
func isPrepared(conn *client.Conn, missing []plugin) (bool, error) {
	if timeout, err := conn.Value("@@GLOBAL." + netTimeoutVariable(conn)); err != nil || timeout != strconv.Itoa(netTimeout) {
		return false, err
	}
	persisted, err := ReadPersisted(conn, AccessVariables)
	if err != nil || CanPersist(conn) && (persisted["read_only"] != "ON" || persisted["super_read_only"] != "ON") {
		return false, err
	}
	if len(missing) == 0 {
		return true, nil
	}
	status, err := conn.Pairs("SHOW GLOBAL STATUS LIKE 'Com_install_plugin'")
	tries, _ := strconv.Atoi(status["com_install_plugin"])
	return tries >= len(missing), err
}

// Release undoes the read-only start, for a source that is no longer an instance.
func Release(conn *client.Conn) error {
	if !CanPersist(conn) {
		return nil
	}
	return conn.Exec("RESET PERSIST IF EXISTS super_read_only", "RESET PERSIST IF EXISTS read_only")
}

// Open lets the source take writes until it restarts, and restarts its event scheduler if scheduler is "ON".
// If semiSync is enabled, the server first gets those settings. It must have been Detached.
func Open(conn *client.Conn, semiSync client.SemiSync, scheduler string) error {
	if semiSync.Enabled {
		if err := setSemiSync(conn, semiSync, max(semiSync.WaitCount, 1)); err != nil {
			return err
		}
	}
	if err := SetAccess(conn, client.Access{}); err != nil || scheduler != "ON" {
		return err
	}
	if now, err := conn.Value("@@GLOBAL.event_scheduler"); err != nil || now == "DISABLED" {
		return err
	}
	return conn.Exec("SET GLOBAL event_scheduler = ON")
}

// whilePrivilegedMayWrite lifts super_read_only, if it is on, for a change that writes a table. read_only stays as it is.
func whilePrivilegedMayWrite(conn *client.Conn, change func() error) error {
	access, err := conn.Access()
	if err != nil {
		return err
	} else if !access.SuperReadOnly {
		return change()
	}
	if err := conn.Exec("SET GLOBAL super_read_only = OFF"); err != nil {
		return err
	}
	return errors.Join(change(), ShutOutWriters(conn))
}

// plugin is one that the cluster installs.
type plugin struct{ name, file string }

func (p plugin) installSQL() string {
	return fmt.Sprintf("INSTALL PLUGIN %s SONAME '%s'", p.name, p.file)
}

func clonePlugin() plugin { return plugin{"clone", "mysql_clone.so"} }

func semiSyncPlugin(conn *client.Conn) plugin {
	generation := semiSyncGeneration(conn)
	return plugin{"rpl_semi_sync_" + generation, "semisync_" + generation + ".so"}
}

// semiSyncGeneration is the client.SemiSync.Plugin that a server without one gets.
func semiSyncGeneration(conn *client.Conn) string {
	if conn.AtLeast(8, 0, 26) {
		return "source"
	}
	return "master"
}

func missingPlugins(conn *client.Conn) (missing []plugin, err error) {
	installed, err := ReadGlobals(conn, "variable_name IN ('rpl_semi_sync_source_enabled', 'rpl_semi_sync_master_enabled', 'clone_valid_donor_list')")
	if installed["rpl_semi_sync_source_enabled"] == "" && installed["rpl_semi_sync_master_enabled"] == "" {
		missing = append(missing, semiSyncPlugin(conn))
	}
	if _, found := installed["clone_valid_donor_list"]; !found && hasClone(conn) {
		missing = append(missing, clonePlugin())
	}
	return missing, err
}

// cannotLoad tells the failures of INSTALL PLUGIN that trying again does not mend. The last is that of a plugin that an option has disabled.
func cannotLoad(err error) bool {
	code := client.ErrorCode(err)
	return code == mysql.ER_CANT_OPEN_LIBRARY || code == mysql.ER_CANT_FIND_DL_ENTRY || code == mysql.ER_CANT_INITIALIZE_UDF || code == mysql.ER_UDF_EXISTS
}
