package probe

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sqllex"
	"binraft/internal/suggest"
)

// stalledSQL counts this account's statements that wait for their client to take more rows. Those need no grant to be seen.
const stalledSQL = "(SELECT COUNT(*) FROM information_schema.processlist WHERE command = 'Query' AND state = 'Sending to client' AND user = SUBSTRING_INDEX(USER(), '@', 1))"

// Load is an endpoint.LoadProbe.
type Load struct{ session }

// NewLoad connects to nothing yet.
func NewLoad(url endpoint.URL) endpoint.LoadProbe { return &Load{newSession(url)} }

// Load implements endpoint.LoadProbe.
func (l *Load) Load(ctx context.Context, variables []string) ([]float64, error) {
	values, quoted := make([]float64, len(variables)), make([]string, len(variables))
	for i, name := range variables {
		quoted[i] = sqllex.QuoteString(name)
	}
	return values, l.do(ctx, func(conn *client.Conn) error {
		status, err := conn.Pairs("SHOW GLOBAL STATUS WHERE variable_name IN (" + strings.Join(quoted, ", ") + ")")
		for i := 0; err == nil && i < len(variables); i++ {
			values[i], err = valueOf(conn, status, variables[i])
		}
		return err
	})
}

func valueOf(conn *client.Conn, status client.Row, name string) (float64, error) {
	text, known := status[strings.ToLower(name)]
	if !known {
		return 0, errUnknown(conn, name)
	}
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return 0, fmt.Errorf("the status variable %s is not a number: name one that is, such as Threads_running", name)
	} else if !strings.EqualFold(name, "Threads_running") {
		return value, nil
	}
	text, err = conn.Value(stalledSQL)
	stalled, _ := strconv.ParseFloat(text, 64)
	return value - stalled, err
}

func errUnknown(conn *client.Conn, name string) error {
	rows, err := conn.Query("SHOW GLOBAL STATUS")
	if err != nil {
		return err
	}
	var names []string
	for _, row := range rows {
		names = append(names, row["variable_name"])
	}
	return fmt.Errorf("SHOW GLOBAL STATUS has no variable %s: did you mean %s?", name, suggest.Nearest(name, names))
}

// Contended implements endpoint.LoadProbe. A new read queues behind DDL that waits, which shows without a grant to see other sessions.
func (l *Load) Contended(ctx context.Context, table model.Name) (contended bool, err error) {
	err = l.do(ctx, func(conn *client.Conn) error {
		err := conn.Exec("SELECT 1 FROM " + table.Quoted() + " LIMIT 0")
		if contended = client.ErrorCode(err) == mysql.ER_LOCK_WAIT_TIMEOUT; contended {
			return nil
		}
		return err
	})
	return contended, err
}
