package preflight

import (
	"context"
	"errors"
	"net"
	"testing"

	logtest "github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/internal/test/testbed"
)

func TestAPortThatDoesNotGreetIsNamedDuringTheWait(t *testing.T) {
	mute, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer mute.Close()
	binlog := endpoint.URL{User: "repl", Hosts: []string{mute.Addr().String()}}
	log, hook := logtest.NewNullLogger()
	ctx, cancel := context.WithCancel(t.Context())
	in, ended := &inspection{&endpoint.SourceCheck{Attempt: &endpoint.Attempt{Log: log}, Binlog: binlog}}, make(chan bool, 1)
	go func() {
		in.checkMembers(ctx)
		ended <- true
	}()
	testbed.Eventually(t, "a line in the log", func() error {
		if hook.LastEntry() == nil {
			return errors.New("there is none")
		}
		return nil
	})
	cancel()
	testbed.Receive(t, "the end of the wait", ended)
	require.Contains(t, hook.LastEntry().Message, "waiting for "+mute.Addr().String()+" in source.binlog")
}
