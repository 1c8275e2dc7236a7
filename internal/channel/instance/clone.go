package instance

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
	"binraft/internal/mysql/sqllex"
	"binraft/internal/mysql/sslmode"
)

const (
	// errNoSupervisor ends a clone that is whole, on a server that nothing would restart. It then shuts down.
	errNoSupervisor = 3707
	// cloneTimeout is no limit in practice: MySQL itself gives up on a donor that has gone.
	cloneTimeout = 30 * 24 * time.Hour
)

func hasClone(conn *client.Conn) bool { return conn.AtLeast(8, 0, 17) }

// Clone replaces all the data of a fenced server with the donor's, and may take hours. It returns nil once the copy is whole.
// The server then restarts, or stops if nothing supervises it, which restarts tells. It comes up read-only, with the donor's
// replication channel. ctx ends the wait; MySQL goes on until the next Claim ends the session. The error never has the password.
func Clone(ctx context.Context, conn *client.Conn, donor client.Endpoint) (restarts bool, err error) {
	host, port, err := splitAddr(donor.Addr)
	if err != nil {
		return false, err
	}
	if strings.HasPrefix(donor.Addr, "[") {
		return false, fmt.Errorf("MySQL cannot clone from the IPv6 address %s; add that instance by a host name", donor.Addr)
	}
	statement := fmt.Sprintf("CLONE INSTANCE FROM %s@%s:%d IDENTIFIED BY %s", sqllex.QuoteString(donor.User), host, port, sqllex.QuoteString(donor.Password))
	if donor.TLS.Mode == sslmode.Disabled {
		statement += " REQUIRE NO SSL"
	} else if !donor.TLS.Preferred() {
		statement += " REQUIRE SSL"
	}
	defer context.AfterFunc(ctx, conn.Close)()
	if err := EndReplication(ctx, conn); err != nil {
		return false, err
	}
	// MySQL drops the old data by SQL, which super_read_only would refuse. What is persisted outlasts the clone.
	if err := Persist(conn, "read_only = ON", "super_read_only = ON"); err != nil {
		return false, err
	}
	if err := conn.Exec("SET GLOBAL clone_valid_donor_list = "+sqllex.QuoteString(donor.Addr), "SET GLOBAL super_read_only = OFF"); err != nil {
		return false, err
	}
	err = execWithin(conn, cloneTimeout, statement)
	if err == nil || client.ErrorCode(err) == errNoSupervisor {
		return err == nil, nil
	} else if ctx.Err() != nil {
		return false, ctx.Err()
	}
	// If this fails too, the next fence sees to it.
	_ = ShutOutWriters(conn)
	return false, withoutPassword(err, donor.Password)
}

// CheckDonor refuses a server whose clone would lack rows: MySQL copies only InnoDB, and creates other tables empty.
// The engines that keep no rows of their own through a restart do not count.
func CheckDonor(ctx context.Context, donor client.Endpoint) error {
	conn, err := Connect(ctx, donor)
	if err != nil {
		return err
	}
	defer conn.Quit()
	account, err := grants.Read(conn)
	if err != nil {
		return err
	}
	if statements := account.GrantsFor(needToSeeTables(account)...); len(statements) > 0 {
		return fmt.Errorf("the admin login cannot see whether all tables of %s are InnoDB; run on the source: %s", donor.Addr, strings.Join(statements, " "))
	}
	rows, err := conn.Query("SELECT CONCAT(table_schema, '.', table_name, ' (', engine, ')') AS name FROM information_schema.tables WHERE table_schema" + ofUsers +
		" AND engine NOT IN ('InnoDB', 'MEMORY', 'BLACKHOLE', 'FEDERATED', 'MRG_MYISAM') ORDER BY 1")
	if err != nil || len(rows) == 0 {
		return err
	}
	names := make([]string, len(rows))
	for i, row := range rows {
		names[i] = row["name"]
	}
	return fmt.Errorf("a clone would leave %s empty, as MySQL copies only InnoDB tables; convert them with ALTER TABLE … ENGINE = InnoDB, or restore a backup instead", grants.Some(names))
}

// needToSeeTables is the least global privilege with which information_schema lists every table.
func needToSeeTables(account *grants.Account) []grants.Need {
	if account.Has("SELECT", grants.Object{}) {
		return nil
	}
	return grants.Each(grants.Object{}, "to see that all tables are InnoDB", "REFERENCES")
}

// withoutPassword is for the error of a statement that has a password, as MySQL quotes some statements and values.
func withoutPassword(err error, password string) error {
	if err == nil || password == "" {
		return err
	}
	quoted := sqllex.QuoteString(password)
	if text := strings.NewReplacer(quoted, "'…'", password, "…").Replace(err.Error()); text != err.Error() {
		return errors.New(text)
	}
	return err
}

// readClone fills in what concerns clones, once Prepared is set.
func (s *Setup) readClone(conn *client.Conn, account *grants.Account, installed bool) error {
	if !hasClone(conn) {
		s.NoClone = "MySQL before 8.0.17 cannot clone"
		return nil
	}
	needs := append(grants.Each(grants.Object{}, "to clone", "CLONE_ADMIN", "BACKUP_ADMIN"), needToSeeTables(account)...)
	if statements := account.GrantsFor(needs...); len(statements) > 0 {
		s.NoClone = "the admin login lacks privileges to clone; " + whereToGrant + strings.Join(statements, " ")
	}
	if !installed {
		if s.Prepared { // until then, the plugin is yet to be tried
			s.NoClone = "the clone plugin could not be installed; see why this fails on it: " + clonePlugin().installSQL()
		}
		return nil
	}
	// These tables are kept in files of the recipient's own. Any other destination is a copy beside its data.
	rows, err := conn.Query(`SELECT state, UNIX_TIMESTAMP(begin_time) AS began,
		(SELECT p.state FROM performance_schema.clone_progress p WHERE stage = 'DROP DATA') AS dropping
		FROM performance_schema.clone_status WHERE destination = 'LOCAL INSTANCE'`)
	for _, row := range rows {
		switch row["state"] {
		case "Completed":
			s.LastClone = row["began"]
		case "In Progress":
			s.Cloning = true
		case "Failed":
			s.HalfCloned = row["dropping"] != "" && row["dropping"] != "Not Started"
		}
	}
	return err
}
