package instance

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sqllex"
)

// Upstream is the cluster as a replica's source.
type Upstream struct {
	// Addr is the member to begin with, and Members are all of them.
	Addr    string
	Members []string
	// User is how the channel's own account User logs in.
	User, Password string
}

// Attach has a fenced server replicate from the cluster on its one channel, whose name and delay it keeps, and starts both threads.
// It drops FailoverChannel. It neither hangs on nor applies half a transaction from a source that has died.
func Attach(ctx context.Context, conn *client.Conn, upstream Upstream) error {
	channels, err := conn.Channels()
	if err != nil {
		return err
	}
	channel, err := onlyChannel(conn, channels)
	if err != nil {
		return err
	}
	options := "SOURCE_SSL = 1, SOURCE_HEARTBEAT_PERIOD = 1, SOURCE_CONNECT_RETRY = 1"
	if hasMemberList(conn) {
		options += ", SOURCE_RETRY_COUNT = 1" // for each member; it goes round the list for ever
	} else {
		options += ", SOURCE_RETRY_COUNT = 86400"
	}
	if len(channels) == 1 && channel.User == upstream.User && channel.Applying {
		// With the applier running, the relay log stays. The cluster may have purged what is in it.
		err = stopChannels(conn, " IO_THREAD"+forChannel(channel.Name))
	} else {
		options += takeoverOptions(conn, channel)
		err = clearChannel(ctx, conn, channel)
	}
	if err != nil {
		return err
	}
	if err := stopAcknowledging(conn); err != nil {
		return err
	}
	if err := changeSource(conn, channel.Name, client.Endpoint{Addr: upstream.Addr, User: upstream.User, Password: upstream.Password}, options); err != nil {
		return err
	}
	if err := setSources(conn, channel.Name, upstream.Members); err != nil {
		return err
	}
	return conn.Exec("START " + conn.ReplicaWord() + forChannel(channel.Name))
}

// takeoverOptions are those that need both threads stopped, and those that undo settings for another source.
func takeoverOptions(conn *client.Conn, channel client.Channel) string {
	options := fmt.Sprintf(", SOURCE_AUTO_POSITION = 1, SOURCE_DELAY = %d", channel.DelaySeconds)
	if hasMemberList(conn) {
		options += ", SOURCE_CONNECTION_AUTO_FAILOVER = 1"
	}
	if strings.HasPrefix(channel.User, User) {
		return options
	}
	options += ", SOURCE_SSL_VERIFY_SERVER_CERT = 0, SOURCE_SSL_CA = '', SOURCE_SSL_CAPATH = '', IGNORE_SERVER_IDS = ()"
	if conn.AtLeast(8, 0, 18) {
		options += ", SOURCE_COMPRESSION_ALGORITHMS = 'uncompressed'"
	}
	return options
}

// clearChannel stops all replication, and drops the channel's relay log and errors. What it has not applied comes again from the cluster.
func clearChannel(ctx context.Context, conn *client.Conn, channel client.Channel) error {
	if err := EndReplication(ctx, conn); err != nil {
		return err
	}
	if err := DropFailoverChannel(conn); err != nil || channel.Addr == "" {
		return err
	}
	return conn.Exec("RESET " + conn.ReplicaWord() + forChannel(channel.Name))
}

// stopAcknowledging keeps the server from being a semi-sync replica, whose ACK would stand in for the cluster's.
func stopAcknowledging(conn *client.Conn) error {
	enabled, err := ReadGlobals(conn, "variable_name IN ('rpl_semi_sync_replica_enabled', 'rpl_semi_sync_slave_enabled')")
	for name, value := range enabled {
		if value == "ON" {
			return Persist(conn, name+" = OFF")
		}
	}
	return err
}

// ownChannels leaves out FailoverChannel.
func ownChannels(channels []client.Channel) []client.Channel {
	return slices.DeleteFunc(slices.Clone(channels), func(c client.Channel) bool { return c.Name == FailoverChannel })
}

// onlyChannel returns the zero one, whose name is the default channel's, for a server that has none.
func onlyChannel(conn *client.Conn, channels []client.Channel) (client.Channel, error) {
	switch own := ownChannels(channels); len(own) {
	case 0:
		return client.Channel{}, nil
	case 1:
		return own[0], nil
	default:
		return client.Channel{}, fmt.Errorf("%s replicates from %d sources; remove all but one with RESET %s ALL FOR CHANNEL", conn.Addr(), len(own), conn.ReplicaWord())
	}
}

// splitAddr returns a host and a port as SQL literals.
func splitAddr(addr string) (host string, port uint64, err error) {
	name, number, err := net.SplitHostPort(addr)
	if err == nil {
		port, err = strconv.ParseUint(number, 10, 16)
	}
	if err != nil {
		return "", 0, fmt.Errorf("%q is not HOST:PORT", addr)
	}
	return sqllex.QuoteString(name), port, nil
}
