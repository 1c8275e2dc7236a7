package api

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

func TestACallEndsWhenItsChannelLeavesTheMember(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stopped := make(chan struct{})
		var ended error
		backends := &Backends{Stopped: stopped, routes: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			<-r.Context().Done()
			ended = r.Context().Err()
		})}
		go backends.serve(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/failover", nil))
		synctest.Wait()
		require.NoError(t, ended)
		close(stopped)
		synctest.Wait()
		require.ErrorIs(t, ended, context.Canceled)
	})
}
