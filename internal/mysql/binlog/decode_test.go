package binlog

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"binraft/internal/mysql/gtid"
)

// Checkpoints and snapshots hold GTIDs as text, so one that does not read back keeps every member from starting.
func TestAcceptedGTIDsReadBackFromText(t *testing.T) {
	for _, event := range []Event{
		built(TaggedGTID, taggedBody("a b"), true), built(TaggedGTID, taggedBody("TAG"), true), built(GTID, gtidBody(math.MaxInt64), true),
	} {
		if transaction, err := event.Transaction(); err == nil {
			again, err := gtid.ParseGTID(transaction.GTID.String())
			assert.NoError(t, err)
			assert.Equal(t, transaction.GTID, again)
		}
	}
}
