package webhook

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"

	"binraft/applier/connector/message"
	"binraft/applier/endpoint"
	"binraft/applier/model"
)

const token = "t0ken"

// receiver answers with each of its codes in turn, and then with 200.
type receiver struct {
	mu      sync.Mutex
	codes   []int
	headers []http.Header
	bodies  [][]byte
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.headers, r.bodies = append(r.headers, request.Header), append(r.bodies, body)
	if len(r.codes) > 0 {
		w.Header().Set("Location", "/elsewhere")
		http.Error(w, "cannot POST "+request.URL.String(), r.codes[0])
		r.codes = r.codes[1:]
	}
}

func open(t *testing.T, server *httptest.Server) (*message.Writer, *test.Hook) {
	t.Helper()
	t.Cleanup(server.Close)
	scheme := Connectors()[0]
	if server.TLS != nil {
		scheme = Connectors()[1]
	}
	url, err := scheme.ParseURL(strings.Replace(server.URL, "://", "://user:"+token+"@", 1)+"/"+token+"?key="+token, endpoint.Origin{})
	require.NoError(t, err)
	log, hook := test.NewNullLogger()
	w, err := Open(t.Context(), endpoint.WriterSettings{Job: "job", Options: endpoint.TargetOptions{Format: "maxwell", Secret: "secret"}, URL: url, Log: log})
	require.NoError(t, err)
	t.Cleanup(w.Close)
	return w, hook
}

func send(ctx context.Context, w *message.Writer, rows, size int) error {
	table := &model.Table{Name: model.Name{Schema: "s", Table: "t"}, Columns: []model.Column{{Name: "n", Type: "int"}, {Name: "b", Type: "blob"}}}
	transaction := model.Transaction{}
	if err := transaction.GTID.UnmarshalText([]byte("3e11fa47-71ca-11e1-9e33-c80aa9429562:1")); err != nil {
		return err
	}
	for i := range rows {
		transaction.Changes = append(transaction.Changes, model.Change{Table: table, Index: i, After: model.Row{model.Of(strconv.Itoa(i)), model.Of(strings.Repeat("x", size))}})
	}
	_, err := w.Apply(ctx, endpoint.Batch{Transactions: []model.Transaction{transaction}})
	return err
}

func TestBatchesAreBoundedSignedAndInOrder(t *testing.T) {
	for rows, size := range map[int]int{2500: 1, 40: 30_000} {
		r := &receiver{}
		w, _ := open(t, httptest.NewServer(r))
		require.NoError(t, send(t.Context(), w, rows, size))
		next := 0
		for i, body := range r.bodies {
			mac := hmac.New(sha256.New, []byte("secret"))
			fmt.Fprintf(mac, "%s.%s", r.headers[i].Get("X-Binraft-Timestamp"), body)
			require.Equal(t, fmt.Sprintf("sha256=%x", mac.Sum(nil)), r.headers[i].Get("X-Binraft-Signature"))
			require.True(t, strings.HasPrefix(r.headers[i].Get("Authorization"), "Basic "))
			var messages []struct{ Data struct{ N int } }
			require.NoError(t, json.Unmarshal(body, &messages))
			require.LessOrEqual(t, len(messages), maxMessages)
			require.LessOrEqual(t, len(body), maxBytes)
			for _, m := range messages {
				require.Equal(t, next, m.Data.N)
				next++
			}
		}
		require.Equal(t, rows, next)
	}
}

func TestAnswers(t *testing.T) {
	for _, want := range []struct {
		codes     []int
		requests  int
		failure   string
		retryable bool
	}{
		{codes: []int{503, 429, 408}, requests: 4},
		{codes: []int{500, 500, 500, 500, 500}, requests: attempts, failure: "500", retryable: true},
		{codes: []int{404}, requests: 1, failure: "404"},
		{codes: []int{307}, requests: 1, failure: "redirects are not followed"},
	} {
		t.Run(fmt.Sprint(want.codes), func(t *testing.T) {
			t.Parallel()
			r := &receiver{codes: want.codes}
			w, log := open(t, httptest.NewServer(r))
			err := send(t.Context(), w, 1, 1)
			require.Len(t, r.bodies, want.requests)
			require.Equal(t, r.bodies[0], r.bodies[want.requests-1])
			require.Equal(t, want.retryable, endpoint.IsRetryable(err))
			if want.failure == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, want.failure)
				require.NotContains(t, err.Error(), token)
			}
			for _, entry := range log.AllEntries() {
				require.NotContains(t, entry.Message, token)
			}
		})
	}
}

func TestUntrustedCertificateStopsWithoutTheURL(t *testing.T) {
	w, _ := open(t, httptest.NewTLSServer(&receiver{}))
	err := send(t.Context(), w, 1, 1)
	require.ErrorContains(t, err, "certificate")
	require.False(t, endpoint.IsRetryable(err))
	require.NotContains(t, err.Error(), token)
}

func TestRetryAfterIsKeptUntilTheContextEnds(t *testing.T) {
	w, log := open(t, httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "120")
		w.WriteHeader(http.StatusTooManyRequests)
	})))
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- send(ctx, w, 1, 1) }()
	require.Eventually(t, func() bool { return log.LastEntry() != nil }, time.Minute, time.Millisecond)
	require.Contains(t, log.LastEntry().Message, "again in 2m0s")
	cancel()
	require.ErrorIs(t, <-done, context.Canceled)

	now := time.Unix(1e9, 0).UTC()
	require.Equal(t, time.Minute, retryAfter(now.Add(time.Minute).Format(http.TimeFormat), now))
	require.Equal(t, longestPause, retryAfter("4000000000", now))
	require.Zero(t, retryAfter("-1", now))
}
