package instance

import (
	"fmt"
	"net"
	"slices"

	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sqllex"
)

// listedSource is an entry in the list of MySQL's asynchronous connection failover.
type listedSource struct{ channel, addr string }

func hasMemberList(conn *client.Conn) bool { return conn.AtLeast(8, 0, 23) }

func listSources(conn *client.Conn) ([]listedSource, error) {
	if !hasMemberList(conn) {
		return nil, nil
	}
	rows, err := conn.Query("SELECT channel_name, host, port FROM performance_schema.replication_asynchronous_connection_failover")
	sources := make([]listedSource, len(rows))
	for i, row := range rows {
		sources[i] = listedSource{row["channel_name"], net.JoinHostPort(row["host"], row["port"])}
	}
	return sources, err
}

// UpdateMembers corrects an attached server's list of sources, and does not interrupt its replication.
func UpdateMembers(conn *client.Conn, members []string) error {
	channels, err := conn.Channels()
	if err != nil {
		return err
	}
	channel, err := onlyChannel(conn, channels)
	if err != nil {
		return err
	}
	return setSources(conn, channel.Name, members)
}

// setSources makes the members the only entries. All have the same weight, so that the server stays with the one that it has.
func setSources(conn *client.Conn, channel string, members []string) error {
	listed, err := listSources(conn)
	if err != nil || !hasMemberList(conn) {
		return err
	}
	// The list ignores case, so an entry goes before one that differs from it only in that comes.
	for _, source := range listed {
		if source.channel != channel || !slices.Contains(members, source.addr) {
			if err := source.call(conn, "delete_source"); err != nil {
				return err
			}
		}
	}
	for _, addr := range members {
		if source := (listedSource{channel, addr}); !slices.Contains(listed, source) {
			if err := source.call(conn, "add_source"); err != nil {
				return err
			}
			listed = append(listed, source)
		}
	}
	return nil
}

func (s listedSource) call(conn *client.Conn, function string) error {
	host, port, err := splitAddr(s.addr)
	if err != nil {
		return err
	}
	return conn.Exec(fmt.Sprintf("SELECT asynchronous_connection_failover_%s(%s, %s, %d, '')", function, sqllex.QuoteString(s.channel), host, port))
}
