package query

import (
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"
)

func TestCall(t *testing.T) {
	s, _ := newTestSession(t)
	const sql = `call Binraft.HOLD('it\'s', "a, b") ;`
	require.Equal(t, []string{"hold|hold", "it's|a, b"}, answer(t, s, sql))
	route, err := s.Route(sql)
	require.NoError(t, err)
	require.Equal(t, Member, route.Target)
	for _, sql := range []string{"CALL binraft.hold('a'", "CALL binraft.hold(1)", "CALL binraft.hold('a',)", "CALL binraft.hold('a') 'b'", "CALL binraft.hold("} {
		require.EqualValues(t, mysql.ER_PARSE_ERROR, refusal(t, s, sql).Code, sql)
	}
}
