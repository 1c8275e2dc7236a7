package instance

import (
	"context"
	"time"

	"binraft/internal/mysql/client"
)

// statementTimeout outlasts the session's lock_wait_timeout, so that a lock is reported as one.
const statementTimeout = 20 * time.Second

// Connect returns a session as this package's functions need it, whatever the server's defaults are.
func Connect(ctx context.Context, admin client.Endpoint) (*client.Conn, error) {
	conn, err := client.Connect(ctx, admin)
	if err != nil {
		return nil, err
	}
	if err := conn.Exec("SET NAMES utf8mb4, SESSION sql_mode = '', SESSION autocommit = 1, SESSION time_zone = '+00:00', SESSION lock_wait_timeout = 10"); err != nil {
		conn.Close()
		return nil, err
	}
	conn.Timeout = statementTimeout
	return conn, nil
}
