package failover

import (
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"syscall"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"
	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/model"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/client"
	"binraft/storage"
)

func TestARecordHoldsSecretsOnlySealed(t *testing.T) {
	t.Parallel()
	o := newOperation(&state.Settings{}, types.FailoverRequest{
		MySQLUser: "repl", MySQLPassword: "secret-1", AdminUser: "root", AdminPassword: "secret-2", TLS: &types.TLS{Key: "secret-3"},
	})
	k := newKey(0)
	var err error
	o.record.Sealed, err = k.seal(o.secrets)
	require.NoError(t, err)
	encoded, err := json.Marshal(o.record)
	require.NoError(t, err)
	require.NotContains(t, string(encoded)+string(o.record.Sealed), "secret-")

	opened, err := k.unseal(o.record.Sealed)
	require.NoError(t, err)
	require.Equal(t, secrets{AdminPassword: "secret-2", Password: "secret-1", TLSKey: "secret-3"}, opened)
	_, err = newKey(0).unseal(o.record.Sealed)
	require.Error(t, err)
}

func TestARecordOfVersion1IsCarriedOnAndItsPasswordReported(t *testing.T) {
	t.Parallel()
	s := &step{Driver: &Driver{state: state.New()}}
	require.NoError(t, json.Unmarshal([]byte(`{"step": "open", "old": {"source": {"password": "r"}}, "candidate": {"password": "r"},
		"admin_user": "root", "admin_password": "secret"}`), &s.record))
	var err error
	s.secrets, err = s.loadSecrets(t.Context(), &s.record)
	require.NoError(t, err)
	require.Equal(t, secrets{AdminPassword: "secret", Password: "r"}, s.secrets)
	require.NoError(t, s.finish(t.Context(), types.FailoverDone))
	require.Equal(t, secrets{}, plainSecrets(&s.record))
	require.Contains(t, fmt.Sprint(s.record.Warnings), `the password of "root" is in their files`)
}

func TestFindingsStayOutOfALogOfVersion1(t *testing.T) {
	t.Parallel()
	var local localFindings
	record := state.Failover{Started: time.Now(), FailoverFindings: state.FailoverFindings{Scheduler: "ON", Events: []string{"e"}}}
	require.Equal(t, record, *local.forLog(record, 2))
	logged := local.forLog(record, 1)
	encoded, err := json.Marshal(logged.FailoverFindings)
	require.NoError(t, err)
	require.Equal(t, "{}", string(encoded))

	local.forLog(*logged, 1) // as when an error is recorded
	local.restore(logged)
	require.Equal(t, record, *logged)
	var another state.Failover
	local.restore(&another)
	require.Zero(t, another)
}

func TestAKeyLastsAsLongAsItsFailover(t *testing.T) {
	t.Parallel()
	log, err := storage.Open(t.TempDir(), storage.Options{})
	require.NoError(t, err)
	defer log.Close()
	restart := func() *keyring { return newKeyring(log, peers{}, logrus.NewEntry(logrus.New())) }
	ring, winner, loser := restart(), newKey(7), newKey(7)
	holds := func(k key) bool {
		_, held := restart().get(k.ID)
		return held
	}
	require.NoError(t, ring.add(winner))
	require.NoError(t, ring.add(loser))
	now := time.Now()
	before := &state.Failover{Revision: 7, Finished: now}
	require.NoError(t, ring.prune(before, true, now))
	require.NoError(t, ring.prune(before, false, now.Add(time.Hour)))
	require.NoError(t, ring.prune(before, true, now.Add(time.Hour+time.Second)))
	require.True(t, holds(winner) && holds(loser), "the record may yet be applied")

	require.NoError(t, ring.prune(&state.Failover{Revision: 8, KeyID: winner.ID}, true, now.Add(2*time.Hour)))
	require.True(t, holds(winner))
	require.False(t, holds(loser))
	require.NoError(t, ring.prune(&state.Failover{Revision: 14, Finished: now}, true, now))
	_, err = log.ReadMeta(keyFile)
	require.ErrorIs(t, err, fs.ErrNotExist)

	require.NoError(t, ring.add(loser))
	require.NoError(t, ring.prune(nil, true, time.Now().Add(2*unusedKeyLife)))
	require.False(t, holds(loser), "its record never came")
}

func TestOnlyTheOperatorsOwnOnStaysPersistedOnANewSource(t *testing.T) {
	t.Parallel()
	fence := variables{"read_only": "ON", "super_read_only": "ON"}
	var o operation
	require.Equal(t, fence, o.accessToKeep(fence))
	require.Equal(t, variables{"read_only": "ON"}, o.accessToKeep(variables{"read_only": "ON", "super_read_only": "OFF"}))
	o.record.BeforeFence = map[uuid.UUID]variables{o.record.CandidateUUID: nil}
	require.Empty(t, o.accessToKeep(fence))
	o.record.BeforeFence[o.record.CandidateUUID] = variables{"read_only": "OFF", "super_read_only": "ON"}
	require.Equal(t, variables{"super_read_only": "ON"}, o.accessToKeep(fence))
}

func TestAnyReplyIsLife(t *testing.T) {
	t.Parallel()
	for _, reply := range []error{&mysql.MyError{Code: mysql.ER_CON_COUNT_ERROR}, x509.UnknownAuthorityError{}} {
		require.True(t, client.Answered(fmt.Errorf("cannot connect: %w", reply)), "%T", reply)
	}
	for _, silence := range []error{nil, io.EOF, syscall.ECONNREFUSED, errOtherServer} {
		require.False(t, client.Answered(silence), "%v", silence)
	}
}

func TestStatementsTellAnEventsStatus(t *testing.T) {
	t.Parallel()
	const create, ifNew = "CREATE EVENT e ON SCHEDULE EVERY 1 DAY", "CREATE EVENT IF NOT EXISTS e ON SCHEDULE EVERY 1 DAY"
	server := uuid.New()
	// The statements run at the times 1, 2 and so on.
	for name, c := range map[string]struct {
		statements       []string
		created, altered int64
		ranOn            uuid.UUID
		want             string
	}{
		"created":                       {[]string{create}, 1, 1, server, "enabled"},
		"disabled, then commented on":   {[]string{create, "ALTER EVENT E DISABLE", "ALTER EVENT e COMMENT 'enable'"}, 1, 3, server, "disabled"},
		"renamed":                       {[]string{"ALTER EVENT d ENABLE", "ALTER EVENT d RENAME TO e"}, 0, 2, server, "enabled"},
		"replaced by an unknown one":    {[]string{create, "DROP EVENT e", "ALTER EVENT d RENAME TO e"}, 0, 3, server, "unknown"},
		"created only once":             {[]string{ifNew + " DISABLE", ifNew}, 1, 1, server, "disabled"},
		"there before IF NOT EXISTS":    {[]string{ifNew, "ALTER EVENT e COMMENT ''"}, 0, 2, server, "unknown"},
		"altered outside of the binlog": {[]string{create}, 1, 9, server, "unknown"},
		"enabled on an earlier source":  {[]string{create}, 1, 1, uuid.New(), "unknown"},
	} {
		statuses := eventStatuses{}
		for i, sql := range c.statements {
			change, isEvent := catalog.ParseEventChange(sql, model.Session{Schema: "shop"})
			require.True(t, isEvent, sql)
			statuses.apply(change, int64(i+1), c.ranOn)
		}
		enabled, known := statuses.of(scheduledEvent{name: "`shop`.`e`", created: c.created, altered: c.altered}, server)
		require.Equal(t, [2]bool{c.want == "enabled", c.want != "unknown"}, [2]bool{enabled, known}, name)
	}
}

func TestAFailbackLiftsAFenceOfClusterVersion1(t *testing.T) {
	fenced := uuid.New()
	o := newOperation(&state.Settings{Failover: &state.Failover{State: types.FailoverDone, Frozen: true, OldUUID: fenced}}, types.FailoverRequest{})
	o.record.CandidateUUID = fenced
	require.Empty(t, o.accessToKeep(map[string]string{"read_only": "ON", "super_read_only": "ON"}))
}
