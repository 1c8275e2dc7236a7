package instance

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnOldCandidateCatchesUpOverTLSIfItCan(t *testing.T) {
	const change = "CHANGE REPLICATION SOURCE TO SOURCE_SSL = 1, SOURCE_CONNECT_RETRY = 1"
	const secure = "CHANGE MASTER TO MASTER_SSL = 1, MASTER_CONNECT_RETRY = 1"
	assert.Equal(t, secure, inMasterSyntax(change, "8.0.22", "TLSv1.3"))
	assert.Equal(t, secure, inMasterSyntax(change, "5.7.44-log", "TLSv1,TLSv1.1,TLSv1.2"))
	assert.Equal(t, "CHANGE MASTER TO MASTER_SSL = 0, MASTER_CONNECT_RETRY = 1", inMasterSyntax(change, "5.7.20-log", "TLSv1,TLSv1.1"))
}
