package failover

import (
	"errors"
	"fmt"

	"binraft/internal/source"
)

func canPersist(server *source.Conn) bool { return server.AtLeast(8, 0, 0) }

// persist makes the assignments, in order, so that they outlast a restart where the server can.
func persist(server *source.Conn, assignments ...string) error {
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

func setAccess(server *source.Conn, access source.Access) error {
	return persist(server, fmt.Sprintf("super_read_only = %t", access.SuperReadOnly), fmt.Sprintf("read_only = %t", access.ReadOnly))
}

// installSemiSync returns the server's plugin, which it installs if there is none.
func installSemiSync(server *source.Conn) (source.SemiSync, error) {
	installed, err := server.SemiSync()
	if err != nil || installed.Plugin != "" {
		return installed, err
	}
	installed.Plugin = "master"
	if server.AtLeast(8, 0, 26) {
		installed.Plugin = "source"
	}
	// INSTALL PLUGIN writes a table. read_only stays on meanwhile.
	err = server.Exec("SET GLOBAL super_read_only = OFF", fmt.Sprintf("INSTALL PLUGIN rpl_semi_sync_%[1]s SONAME 'semisync_%[1]s.so'", installed.Plugin))
	return installed, errors.Join(err, server.Exec("SET GLOBAL super_read_only = ON"))
}

func disableSemiSync(server *source.Conn) error {
	installed, err := server.SemiSync()
	if err != nil || !installed.Enabled {
		return err
	}
	return persist(server, installed.Variable("enabled")+" = OFF")
}
