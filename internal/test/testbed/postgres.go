package testbed

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
)

// PostgresPassword is the password of the superuser, postgres.
const PostgresPassword = "pg-Secret-1"

// Postgres is a database of a real PostgreSQL server behind a proxy.
type Postgres struct {
	*Proxy
	// Database is the one that URL names, and that Exec and Query use. Those two go past the proxy.
	Database string
	addr     string
	programs string
}

// StartPostgres starts an empty server. Root runs it as nobody, since PostgreSQL refuses root.
func StartPostgres(t testing.TB) *Postgres {
	t.Helper()
	// Tests log in often, so a password takes one iteration.
	return startPostgres(t, "initdb", "-U", "postgres", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--set=scram_iterations=1")
}

// StartStandby starts a server that streams this one's WAL.
func (p *Postgres) StartStandby(t testing.TB) *Postgres {
	t.Helper()
	return startPostgres(t, "pg_basebackup", "--dbname", p.DirectURL(), "--write-recovery-conf", "--checkpoint=fast")
}

// startPostgres starts a server on the data folder that a program makes.
func startPostgres(t testing.TB, maker string, flags ...string) *Postgres {
	t.Helper()
	p := &Postgres{Database: "postgres", addr: FreeAddr(t), programs: install(t, "postgres")}

	// Another user could not enter t.TempDir.
	dir, err := os.MkdirTemp("", "binraft-postgres-")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	require.NoError(t, os.WriteFile(filepath.Join(dir, "password"), []byte(PostgresPassword), 0o644))
	owner := unprivileged(t)
	if owner != nil {
		require.NoError(t, os.Chown(dir, int(owner.Uid), int(owner.Gid)))
	}
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(p.Program(name), args...)
		cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Credential: owner}
		return cmd
	}
	MustRun(t, command(maker, append(flags, "-D", "data", "--no-sync")...))

	host, port := SplitAddr(t, p.addr)
	logPath := filepath.Join(dir, "log")
	server := spawnLogged(t, command("postgres", "-D", "data", "-h", host, "-p", port, "-k", ""), logPath)
	t.Cleanup(func() {
		// Unlike a kill, an immediate shutdown ends the children and frees the shared memory.
		if server.Running() {
			server.Signal(t, syscall.SIGQUIT)
			server.Wait(t)
		}
	})
	Eventually(t, "PostgreSQL to answer", func() error {
		require.True(t, server.Running(), "PostgreSQL has exited:\n%s", logTail(logPath, 20))
		_, err := p.run(t.Context(), "SELECT")
		return err
	})
	p.Proxy = StartProxy(t, p.addr)
	return p
}

// unprivileged returns nil unless the tests run as root.
func unprivileged(t testing.TB) *syscall.Credential {
	t.Helper()
	if os.Geteuid() != 0 {
		return nil
	}
	nobody, err := user.Lookup("nobody")
	require.NoError(t, err)
	uid, err := strconv.Atoi(nobody.Uid)
	require.NoError(t, err)
	gid, err := strconv.Atoi(nobody.Gid)
	require.NoError(t, err)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}

// NewDatabase creates a database on the same server, with a proxy of its own.
func (p *Postgres) NewDatabase(t testing.TB, name string) *Postgres {
	t.Helper()
	p.Exec(t, "CREATE DATABASE "+name)
	return &Postgres{Proxy: StartProxy(t, p.addr), Database: name, addr: p.addr, programs: p.programs}
}

// Program returns the path of one of PostgreSQL's programs, such as psql.
func (p *Postgres) Program(name string) string { return filepath.Join(p.programs, name) }

// URL is the database's address in a job file.
func (p *Postgres) URL() string { return p.urlAt(p.Addr) }

// DirectURL is URL without the proxy.
func (p *Postgres) DirectURL() string { return p.urlAt(p.addr) }

func (p *Postgres) urlAt(addr string) string {
	return fmt.Sprintf("postgres://postgres:%s@%s/%s?sslmode=disable", PostgresPassword, addr, p.Database)
}

func (p *Postgres) run(ctx context.Context, sql string) ([]*pgconn.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	conn, err := pgconn.Connect(ctx, p.DirectURL()+"&timezone=UTC")
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx)
	return conn.Exec(ctx, sql).ReadAll()
}

// Exec runs statements as one transaction.
func (p *Postgres) Exec(t testing.TB, statements ...string) {
	t.Helper()
	_, err := p.run(t.Context(), strings.Join(statements, ";\n"))
	require.NoError(t, err, statements)
}

// Query returns each row as its values with | between them, and NULL as that word.
func (p *Postgres) Query(t testing.TB, query string) (rows []string) {
	t.Helper()
	results, err := p.run(t.Context(), query)
	require.NoError(t, err, query)
	for _, values := range results[len(results)-1].Rows {
		texts := make([]string, len(values))
		for i, value := range values {
			if texts[i] = string(value); value == nil {
				texts[i] = "NULL"
			}
		}
		rows = append(rows, strings.Join(texts, "|"))
	}
	return rows
}

// Value returns the only row of a query.
func (p *Postgres) Value(t testing.TB, query string) string {
	t.Helper()
	rows := p.Query(t, query)
	require.Len(t, rows, 1, query)
	return rows[0]
}

// CreateRole makes a role that can log in, runs the manual's named grant blocks for it, and returns its URL.
// The blocks speak of the role binraft, the database warehouse and the schema shop.
func (p *Postgres) CreateRole(t testing.TB, role string, blocks ...string) string {
	t.Helper()
	p.Exec(t, fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s'", role, PostgresPassword))
	for _, name := range blocks {
		p.Exec(t, strings.NewReplacer("TO binraft", "TO "+role, "DATABASE warehouse", "DATABASE "+p.Database).Replace(manualBlock(t, name)))
	}
	return strings.Replace(p.URL(), "//postgres:", "//"+role+":", 1)
}
