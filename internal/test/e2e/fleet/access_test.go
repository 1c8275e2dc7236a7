package fleet

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sslmode"
	"binraft/internal/test/testbed"
	"binraft/internal/trust"
)

const rootToken, nextRootToken = "first-root-Secret-0123456789", "second-root-Secret-0123456789"

// guarded is a cluster whose root token is in a file, with the channels a, on all members, and b, on the first alone.
type guarded struct {
	*testbed.Cluster
	a, b        *testbed.Cluster
	servers     []*testbed.MySQL
	certificate testbed.Authority
}

func TestAccess(t *testing.T) {
	t.Parallel()
	g := &guarded{servers: testbed.StartMySQLs(t, 2, testbed.MySQLOptions{SemiSync: testbed.SourcePlugins()}), certificate: testbed.NewAuthority(t)}
	g.Cluster = testbed.StartCluster(t, testbed.ClusterOptions{Token: rootToken, Prepare: func(m *testbed.Member) {
		m.TokenFile = filepath.Join(t.TempDir(), "token")
		require.NoError(t, os.WriteFile(m.TokenFile, []byte(rootToken+"\n"), 0o600))
		m.Flags = append(m.Flags, "--tls-mysql-cert", g.certificate.Cert, "--tls-mysql-key", g.certificate.Key)
	}})
	g.a, g.b = g.AddChannel(t, "a"), g.AddChannel(t, "b", g.Members[0])
	startLossless(t, g.a, g.servers[0])
	g.b.Follow(t, g.servers[1].Addr)

	t.Run("tokens", g.testTokens)
	t.Run("accounts", g.testAccounts)
	t.Run("holds", g.testHolds)
	t.Run("a job of two channels", g.testJobOfTwoChannels)
	t.Run("certificates", g.testCertificates)
	t.Run("many refusals", g.testManyRefusals)
	t.Run("a later channel of the same name", g.testNamesake)
	t.Run("the root token is rotated", g.testRotation)
}

func (g *guarded) token(t *testing.T, request types.TokenRequest) (secret string) {
	t.Helper()
	created, err := g.Members[2].API.Fleet().CreateToken(t.Context(), request)
	require.NoError(t, err)
	return created.Secret
}

// as returns a client of the last member, which lacks b.
func (g *guarded) as(secret string) *apiclient.Client {
	return apiclient.New(g.Members[2].AdminURL(), secret, nil)
}

// awaitRecord waits for a record of the audit trail that has all these parts.
func (g *guarded) awaitRecord(t *testing.T, query string, parts ...string) {
	t.Helper()
	values, err := url.ParseQuery(query)
	require.NoError(t, err)
	testbed.Eventually(t, fmt.Sprint("a record with ", parts), func() error {
		audit, err := g.Members[1].API.Fleet().Audit(t.Context(), values)
		for _, record := range audit.Records {
			if text := fmt.Sprintf("%+v", record); !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) }) {
				return nil
			}
		}
		return fmt.Errorf("there are %+v: %w", audit, err)
	})
}

func (g *guarded) testTokens(t *testing.T) {
	ctx, secret := t.Context(), g.token(t, types.TokenRequest{Name: "ci", Role: types.RoleOperator, Channel: "b"})
	ci := g.as(secret)
	require.NoError(t, ci.In("b").SetHold(ctx, "by-ci", ""))
	_, err := ci.SetUser(ctx, "made_by_ci", types.UserRequest{Password: new(testbed.Password)})
	require.NoError(t, err)
	g.awaitRecord(t, "who=ci&kind=change", "Channel:b", "PUT /users/made_by_ci password=(not shown)", "Member:n1")
	files, err := ci.In("b").BinlogFiles(ctx)
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, other := range []string{"", "default", "a", "unknown"} {
		_, err := ci.In(other).SyncerStatus(ctx)
		require.ErrorContains(t, err, "is for the channel b alone", other)
	}
	channels, err := ci.Fleet().Channels(ctx)
	require.NoError(t, err)
	require.Len(t, channels, 1)
	users, err := ci.Users(ctx)
	require.NoError(t, err)
	require.Len(t, users, 2)
	_, err = ci.SetUser(ctx, "to_a", types.UserRequest{Password: new("stolen")})
	require.ErrorContains(t, err, "another channel has an account")
	require.Equal(t, http.StatusNotFound, types.StatusOf(ci.DeleteUser(ctx, "to_a")))
	_, err = ci.Fleet().CreateToken(ctx, types.TokenRequest{Name: "more", Role: types.RoleAdmin})
	require.ErrorContains(t, err, "needs admin")
	_, err = ci.In("b").SubmitJob(ctx, "spy", json.RawMessage(`{"source": {"url": "mysql://u@127.0.0.1:1", "channel": "a"}, "tables": ["s.*"], "target": {"url": "mysql://u@127.0.0.1:2"}}`))
	require.ErrorContains(t, err, "another channel than the token's")
	require.ErrorContains(t, g.as(g.token(t, types.TokenRequest{Name: "eyes", Role: types.RoleViewer})).In("b").DeleteHold(ctx, "by-ci"), "needs operator")

	brief := g.as(g.token(t, types.TokenRequest{Name: "brief", Role: types.RoleViewer, Expires: "1ms"}))
	_, err = brief.Members(ctx)
	require.ErrorContains(t, err, "has expired")
	require.NoError(t, g.Members[2].API.Fleet().RevokeToken(ctx, "ci"))
	_, err = ci.In("b").Holds(ctx)
	require.Equal(t, http.StatusUnauthorized, types.StatusOf(err))
	g.awaitRecord(t, "kind=refusal", "unknown or revoked")
	for _, m := range g.Members {
		require.NoError(t, filepath.WalkDir(m.DataDir, func(path string, entry fs.DirEntry, _ error) error {
			content, _ := os.ReadFile(path)
			require.False(t, bytes.Contains(content, []byte(secret[len(secret)-26:])), "%s has the secret", path)
			return nil
		}))
	}
}

func (g *guarded) testAccounts(t *testing.T) {
	// Through a member without b, the client's address and its TLS still count.
	addr, login := g.Members[2].MySQLAddr, testbed.Login{User: "strict", Password: testbed.Password}
	g.SetUser(t, login.User, types.UserRequest{Password: &login.Password, Channel: new("b"), RequireTLS: new(true), Hosts: &[]string{"10.1.%", "127.0.0.1"}})
	login.TLS = true
	g.Members[2].WaitForLogin(t, login)
	_, err := testbed.Dial(addr, testbed.Login{User: login.User, Password: login.Password})
	require.ErrorContains(t, err, "requires TLS")
	g.awaitRecord(t, "who=strict&kind=refusal", "no TLS", "Via:n3")

	own := g.servers[1].Commit(t, "CREATE DATABASE only_b")
	reader := testbed.Dump(t, addr, testbed.DumpOptions{Login: login})
	reader.ReadThrough(t, own)
	g.awaitRecord(t, "channel=b&kind=dump", "Who:strict")
	g.awaitRecord(t, "channel=b&kind=login", "Who:strict", "TLSv1.3")
	sessions := slices.DeleteFunc(testbed.MustCall(t, g.b, (*apiclient.Client).Sessions), func(s types.Session) bool { return !s.Dumping })
	require.Len(t, sessions, 1)
	_, err = g.Members[1].API.In("a").EndSession(t.Context(), fmt.Sprint(sessions[0].ID))
	require.Equal(t, http.StatusNotFound, types.StatusOf(err))
	_, err = g.Members[1].API.In("b").EndSession(t.Context(), fmt.Sprint(sessions[0].ID))
	require.NoError(t, err)
	require.Error(t, reader.WaitForEnd(t))

	reader = testbed.Dump(t, addr, testbed.DumpOptions{Login: login})
	reader.ReadThrough(t, own)
	g.SetUser(t, login.User, types.UserRequest{Hosts: &[]string{"10.1.0.0/16"}})
	require.Error(t, reader.WaitForEnd(t))
	_, err = testbed.Dial(addr, login)
	require.ErrorContains(t, err, "Access denied")
}

func (g *guarded) testHolds(t *testing.T) {
	g.a.SetUser(t, "other", types.UserRequest{Password: new(testbed.Password)})
	call := func(user, statement string) (string, error) {
		login := testbed.Login{User: user, Password: testbed.Password}
		g.Members[1].WaitForLogin(t, login)
		conn, err := testbed.Dial(g.Members[1].MySQLAddr, login)
		require.NoError(t, err)
		defer conn.Close()
		result, err := conn.Execute("CALL binraft." + statement)
		if err != nil || result.Resultset == nil || result.RowNumber() == 0 {
			return "", err
		}
		return result.GetString(0, 0)
	}
	_, err := call("to_a", "hold('mine', '', 'owner', '')")
	require.NoError(t, err)
	require.NoError(t, g.Members[0].API.In("a").SetHold(t.Context(), "restore", ""))
	for _, statement := range []string{"hold('mine', '', 'owner', '')", "release('mine', 'owner')", "release('restore')", "hold('restore', '', 'job', '')"} {
		_, err = call("other", statement)
		require.ErrorContains(t, err, "is not this account's", statement)
	}
	for user, want := range map[string]string{"to_a": "mine", "other": "", "to_b": ""} {
		name, err := call(user, "show_hold('mine')")
		require.NoError(t, err)
		require.Equal(t, want, name)
	}
	require.NoError(t, g.Members[0].API.In("a").GiveHold(t.Context(), "restore", "", "other"))
	_, err = call("other", "release('restore')")
	require.NoError(t, err)
}

func (g *guarded) testJobOfTwoChannels(t *testing.T) {
	for i, server := range g.servers {
		server.Exec(t, "CREATE DATABASE part", "CREATE TABLE part.t (id INT PRIMARY KEY)", fmt.Sprintf("INSERT INTO part.t VALUES (%d)", i))
	}
	// The job runs on a member that lacks b.
	file := fmt.Sprintf(`{"sources": [{"url": %q, "channel": "a"}, {"url": %q, "channel": "b"}], "tables": ["part.*"], "members": ["n3"], "target": {"url": "%s/whole"}}`,
		g.servers[0].URL(), g.servers[1].URL(), g.servers[1].URL())
	api := g.Members[2].API.In("a")
	_, err := api.SubmitJob(t.Context(), "merge", json.RawMessage(file))
	require.NoError(t, err)
	awaitRows := func(want string) {
		testbed.Eventually(t, "the rows of both sources", func() error {
			if err := g.servers[1].TryExec("DO (SELECT MAX(id) FROM whole.t)"); err != nil || g.servers[1].Value(t, "SELECT COUNT(*) FROM whole.t") != want {
				job, _ := api.Job(t.Context(), "merge")
				return fmt.Errorf("the job is %+v: %w", job, err)
			}
			return nil
		})
	}
	awaitRows("2")
	for i, server := range g.servers {
		server.Exec(t, fmt.Sprintf("INSERT INTO part.t VALUES (%d)", 10+i))
	}
	awaitRows("4")
	holds := func() string { return fmt.Sprint(testbed.MustCall(t, g.b, (*apiclient.Client).Holds)) }
	require.Contains(t, holds(), "merge#1@a")
	ofA := g.as(g.token(t, types.TokenRequest{Name: "of-a", Role: types.RoleOperator, Channel: "a"})).In("a")
	_, err = ofA.PauseJob(t.Context(), "merge")
	require.ErrorContains(t, err, "another channel than the token's")
	seen, err := ofA.Jobs(t.Context())
	require.NoError(t, err)
	require.Empty(t, seen)

	// A `job run` with the job's checkpoint knows its hold's owner, and nobody else does.
	_, err = api.PauseJob(t.Context(), "merge")
	require.NoError(t, err)
	all := testbed.MustCall(t, g.a, (*apiclient.Client).Holds)
	held := all[slices.IndexFunc(all, func(h types.Hold) bool { return h.Name == "merge" })]
	conn, err := testbed.Dial(g.Members[0].MySQLAddr, g.a.Login())
	require.NoError(t, err)
	defer conn.Close()
	_, err = conn.Execute(fmt.Sprintf("CALL binraft.hold('merge', '%s', 'guessed', '')", held.GTIDSet))
	require.ErrorContains(t, err, "is not this account's")
	_, err = conn.Execute(fmt.Sprintf("CALL binraft.hold('merge', '%s', '%s', '')", held.GTIDSet, held.Owner))
	require.NoError(t, err)

	warning, err := api.DeleteJob(t.Context(), "merge")
	require.NoError(t, err)
	require.Empty(t, warning)
	require.NotContains(t, holds(), "merge")
}

func (g *guarded) testCertificates(t *testing.T) {
	next := testbed.NewAuthority(t)
	require.NoError(t, errors.Join(os.Rename(next.Cert, g.certificate.Cert), os.Rename(next.Key, g.certificate.Key)))
	authority, err := os.ReadFile(next.CA)
	require.NoError(t, err)
	testbed.Eventually(t, "the new certificate", func() error {
		conn, err := client.Connect(t.Context(), client.Endpoint{Addr: g.Members[0].MySQLAddr, User: "to_a", Password: testbed.Password,
			TLS: client.TLS{Mode: sslmode.VerifyCA, CA: string(authority)}})
		if err == nil {
			conn.Close()
		}
		return err
	})
}

func (g *guarded) testManyRefusals(t *testing.T) {
	const guesses = 14
	for range guesses {
		_, err := testbed.Dial(g.Members[1].MySQLAddr, testbed.Login{User: "guesser", Password: "wrong"})
		require.ErrorContains(t, err, "Access denied")
	}
	audit, err := g.Members[1].API.Fleet().Audit(t.Context(), url.Values{"who": {"guesser"}})
	require.NoError(t, err)
	require.Less(t, len(audit.Records), guesses)
	require.NotEmpty(t, audit.Records)
}

func (g *guarded) testNamesake(t *testing.T) {
	g.AddChannel(t, "tenant")
	g.awaitRecord(t, "channel=tenant", "to_tenant")
	_, err := g.Members[0].API.Fleet().RemoveChannel(t.Context(), "tenant", types.RemoveChannelRequest{Confirm: "tenant"})
	require.NoError(t, err)
	g.Place(t, "tenant")
	audit, err := g.as(g.token(t, types.TokenRequest{Name: "heir", Role: types.RoleAdmin, Channel: "tenant"})).Fleet().Audit(t.Context(), nil)
	require.NoError(t, err)
	require.NotContains(t, fmt.Sprint(audit), "to_tenant")
}

func (g *guarded) testRotation(t *testing.T) {
	named := g.as(g.token(t, types.TokenRequest{Name: "lasting", Role: types.RoleAdmin}))
	writers := testbed.StartWriters(t, g.servers[0], 2, 10*time.Millisecond)
	g.a.WaitUntilOn(t, g.Members...)
	await := func(what string, ok func(types.RootToken) bool, members ...int) {
		testbed.Eventually(t, what, func() error {
			all, err := named.Fleet().RootTokens(t.Context())
			if err == nil && slices.ContainsFunc(members, func(i int) bool { return !ok(all[i]) }) {
				err = fmt.Errorf("they say %+v", all)
			}
			return err
		})
	}
	for i, m := range g.Members {
		require.NoError(t, os.WriteFile(m.TokenFile, []byte("\ufeff"+nextRootToken+"\r\n"), 0o600))
		if i == 0 {
			await("the first member to wait for the others", func(r types.RootToken) bool { return strings.Contains(r.Problem, "n2, n3") }, 0)
			require.NoError(t, named.In("b").SetHold(t.Context(), "meanwhile", ""))
		}
	}
	next := trust.NewAuthority(nextRootToken).Fingerprint()
	await("the old token to go", func(r types.RootToken) bool { return r.Uses == next && len(r.Accepts) == 1 }, 0, 1, 2)
	testbed.Eventually(t, "the old token to be refused", func() error {
		if _, err := g.Members[0].API.Members(t.Context()); types.StatusOf(err) != http.StatusUnauthorized {
			return fmt.Errorf("it gets %w", err)
		}
		return nil
	})
	writers.WaitForMore(t, 20)
	writers.Stop(t)
	described, err := g.as(nextRootToken).Fleet().Channel(t.Context(), "a")
	require.NoError(t, err)
	require.True(t, described.Lossless)
	for _, m := range g.Members {
		_, since, _ := strings.Cut(m.Log(t), "has read its certificates and its token again")
		require.NotContains(t, since, "cannot reach the peer")
	}
	require.NoError(t, named.In("b").DeleteHold(t.Context(), "meanwhile"))

	g.Members[0].API = apiclient.New(g.Members[0].AdminURL(), nextRootToken, nil)
	g.Members[0].Restart(t)
	testbed.Eventually(t, "the member to rejoin with the new token", func() error { return named.In("b").SetHold(t.Context(), "afterwards", "") })
	require.NotContains(t, g.Members[0].Log(t), nextRootToken)
}
