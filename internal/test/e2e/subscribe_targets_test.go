package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// subscriber is a target under test.
type subscriber struct {
	// target is its entry in a job file, without the format.
	target, format string
	// arrived returns what the target holds, as streams that are each in order.
	arrived func() [][][]byte
	// outage takes the target away during a call.
	outage func(meanwhile func())
	// output, if set, is the folder for the standard output of each run.
	output string
	// needsKeys tells a target that cannot take a table without a key, and marks no message as a change.
	needsKeys bool
}

// outageOf loses a reply, so that the job cannot know what has arrived, and then refuses all connections.
func outageOf(t *testing.T, proxy *testbed.Proxy) func(meanwhile func()) {
	return func(meanwhile func()) {
		testbed.Receive(t, "a reply of the target", proxy.CutAfter(testbed.ToClient, 1))
		proxy.Cut()
		meanwhile()
		proxy.Heal()
	}
}

func noOutage(func()) {}

func fileSubscriber(t *testing.T) subscriber {
	path := filepath.Join(t.TempDir(), "changes")
	return subscriber{
		target: "url: 'file://" + path + "'", format: "canal",
		arrived: func() [][][]byte { return [][][]byte{append(linesOfFiles(t, path+".1"), linesOfFiles(t, path)...)} },
		outage: func(func()) {
			require.NoError(t, os.Rename(path, path+".1"))
			testbed.Eventually(t, "a new file", func() error {
				_, err := os.Stat(path)
				return err
			})
		},
	}
}

func stdoutSubscriber(t *testing.T) subscriber {
	dir := t.TempDir()
	return subscriber{
		target: "url: 'stdout:'", format: "maxwell", output: dir, outage: noOutage,
		arrived: func() [][][]byte { return [][][]byte{linesOfFiles(t, dir+"/*")} },
	}
}

func webhookSubscriber(t *testing.T) subscriber {
	var mu sync.Mutex
	var messages [][]byte
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var batch []json.RawMessage
		if json.NewDecoder(request.Body).Decode(&batch) != nil || request.Header.Get("X-Binraft-Signature") == "" {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		for _, m := range batch {
			messages = append(messages, m)
		}
	}))
	t.Cleanup(server.Close)
	proxy := testbed.StartProxy(t, server.Listener.Addr().String())
	return subscriber{
		target: "url: 'http://" + proxy.Addr + "/hook', secret: hush", format: "debezium", outage: outageOf(t, proxy),
		arrived: func() [][][]byte {
			mu.Lock()
			defer mu.Unlock()
			return [][][]byte{slices.Clone(messages)}
		},
	}
}

func kafkaSubscriber(t *testing.T) subscriber {
	broker := testbed.StartKafka(t)
	return subscriber{
		target: "url: '" + broker.URL(".{table}?partitions=3") + "'", format: "canal", outage: outageOf(t, broker.Proxy),
		arrived: func() (streams [][][]byte) {
			for _, partition := range slices.Concat(broker.Records(t, ".accounts"), broker.Records(t, ".queue"), broker.Records(t, ".visits")) {
				var values [][]byte
				for _, record := range partition {
					values = append(values, record.Value)
				}
				streams = append(streams, values)
			}
			return streams
		},
	}
}

func streamSubscriber(t *testing.T) subscriber {
	server := testbed.StartRedis(t)
	return subscriber{
		target: "url: '" + server.URL() + "', stream: changes", format: "maxwell", outage: outageOf(t, server.Proxy),
		arrived: func() [][][]byte {
			entries, err := server.Client.XRange(t.Context(), "changes", "-", "+").Result()
			require.NoError(t, err)
			var values [][]byte
			for _, entry := range entries {
				values = append(values, []byte(entry.Values["message"].(string)))
			}
			return [][][]byte{values}
		},
	}
}

// cacheSubscriber presents each cached row as a Maxwell insert, whose values it has.
func cacheSubscriber(t *testing.T) subscriber {
	server := testbed.StartRedis(t)
	return subscriber{
		target: "url: '" + server.URL() + "', key: 'row:{table}:{id}'", format: "maxwell", outage: outageOf(t, server.Proxy), needsKeys: true,
		arrived: func() [][][]byte {
			pairs, err := server.Client.Eval(t.Context(),
				"local all = {} for _, key in ipairs(redis.call('KEYS', 'row:*')) do all[#all + 1] = key .. ':' .. redis.call('GET', key) end return all", nil).StringSlice()
			require.NoError(t, err)
			var values [][]byte
			for _, pair := range pairs {
				parts := strings.SplitN(pair, ":", 4)
				require.True(t, strings.HasPrefix(parts[3], `{"id":`+parts[2]+","), pair)
				values = append(values, fmt.Appendf(nil, `{"message_id":%q,"database":"to_cache","table":%q,"type":"insert","data":%s}`, parts[1]+parts[2], parts[1], parts[3]))
			}
			return [][][]byte{values}
		},
	}
}
