package instance

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"binraft/api/types"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sqllex"
)

// stopTimeout covers STOP REPLICA, which can wait a minute for a transaction.
const stopTimeout = 90 * time.Second

// ActiveChannel returns the channel whose applier runs, or the zero one.
func ActiveChannel(server *client.Conn) (client.Channel, error) {
	channels, err := server.Channels()
	for _, channel := range channels {
		if channel.ApplyError != "" {
			return channel, errors.New("the candidate's " + types.ApplierStopped + channel.ApplyError)
		}
		if channel.Applying {
			return channel, nil
		}
	}
	return client.Channel{}, err
}

// StartFailoverChannel ends a candidate's replication, and has it replicate from the member at addr on FailoverChannel.
func StartFailoverChannel(ctx context.Context, server *client.Conn, addr, user, password string) error {
	if err := EndReplication(ctx, server); err != nil {
		return err
	}
	if err := changeSource(server, FailoverChannel, client.Endpoint{Addr: addr, User: user, Password: password},
		"SOURCE_AUTO_POSITION = 1, SOURCE_SSL = 1, SOURCE_CONNECT_RETRY = 1"); err != nil {
		return err
	}
	return server.Exec("START " + server.ReplicaWord() + forChannel(FailoverChannel))
}

// changeSource points a channel at a member. The further options are in today's words.
func changeSource(server *client.Conn, channel string, member client.Endpoint, options string) error {
	host, port, err := splitAddr(member.Addr)
	if err != nil {
		return err
	}
	change := "CHANGE REPLICATION SOURCE TO SOURCE_HOST = %s, SOURCE_PORT = %d, SOURCE_USER = %s, SOURCE_PASSWORD = %s, " + options + "%s"
	if server.ReplicaWord() == "SLAVE" {
		variables, err := server.Pairs("SHOW GLOBAL VARIABLES LIKE 'tls_version'")
		if err != nil {
			return err
		}
		change = inMasterSyntax(change, server.Version(), variables["tls_version"])
	}
	err = server.Exec(fmt.Sprintf(change, host, port, sqllex.QuoteString(member.User), sqllex.QuoteString(member.Password), forChannel(channel)))
	return withoutPassword(err, member.Password)
}

// inMasterSyntax rewrites a CHANGE REPLICATION SOURCE statement for a server before 8.0.23. It keeps
// TLS unless the server is a 5.7 build whose tls_version lacks 1.2, the oldest that a member accepts.
func inMasterSyntax(change, version, tlsVersions string) string {
	if !client.VersionAtLeast(version, 8, 0, 0) && !strings.Contains(tlsVersions, "TLSv1.2") {
		change = strings.Replace(change, "SOURCE_SSL = 1, ", "SOURCE_SSL = 0, ", 1)
	}
	return strings.NewReplacer("REPLICATION SOURCE", "MASTER", "SOURCE_", "MASTER_").Replace(change)
}

func forChannel(name string) string { return " FOR CHANNEL " + sqllex.QuoteString(name) }

// EndReplication is StopReplication for a server whose source may have died within a transaction.
func EndReplication(ctx context.Context, server *client.Conn) error {
	if err := DropHalfTransaction(ctx, server); err != nil {
		return err
	}
	return StopReplication(server)
}

// StopReplication stops both threads of every channel.
func StopReplication(server *client.Conn) error { return stopChannels(server, "") }

// stopChannels takes a FOR CHANNEL clause, or "" for all.
func stopChannels(server *client.Conn, which string) error {
	return execWithin(server, stopTimeout, "STOP "+server.ReplicaWord()+which)
}

// execWithin runs a statement that may take longer than the connection allows others.
func execWithin(server *client.Conn, limit time.Duration, statement string) error {
	defer func(usual time.Duration) { server.Timeout = usual }(server.Timeout)
	server.Timeout = limit
	return server.Exec(statement)
}

// DropFailoverChannel stops and forgets FailoverChannel, if the server has it.
func DropFailoverChannel(server *client.Conn) error {
	channels, err := server.Channels()
	for _, channel := range channels {
		if own := forChannel(FailoverChannel); channel.Name == FailoverChannel {
			if err := stopChannels(server, own); err != nil {
				return err
			}
			return server.Exec("RESET " + server.ReplicaWord() + " ALL" + own)
		}
	}
	return err
}

// Detach stops the server's replication, and has it forget its channels.
func Detach(server *client.Conn) error {
	if err := StopReplication(server); err != nil {
		return err
	}
	return server.Exec("RESET " + server.ReplicaWord() + " ALL")
}
