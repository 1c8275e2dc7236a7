package testbed

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// KafkaConnect is a standalone worker that has Debezium's connectors.
type KafkaConnect struct {
	*Process
	addr string
}

// StartConnect starts a worker with the JSON converter's defaults. Settings add to those of the test bed.
func StartConnect(t testing.TB, broker *Broker, settings map[string]string) *KafkaConnect {
	t.Helper()
	const converter = "org.apache.kafka.connect.json.JsonConverter"
	c, dir := &KafkaConnect{addr: FreeAddr(t)}, t.TempDir()
	all := map[string]string{
		"bootstrap.servers": broker.Direct, "listeners": "http://" + c.addr, "offset.storage.file.filename": filepath.Join(dir, "offsets"),
		"key.converter": converter, "value.converter": converter,
		"plugin.discovery": "service_load", // the default scans every jar
	}
	maps.Copy(all, settings)
	WriteProperties(t, filepath.Join(dir, "worker.properties"), all)
	// The heap is that of Kafka's own start script.
	c.Process = StartLogged(t, "Kafka Connect", Java(t, "debezium", "-Xms256M", "-Xmx2G", "-Duser.timezone=UTC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"org.apache.kafka.connect.cli.ConnectStandalone", filepath.Join(dir, "worker.properties")))
	Eventually(t, "Kafka Connect to serve", func() error {
		require.True(t, c.Running(), "Kafka Connect exited")
		_, err := c.try(t, http.MethodGet, "/health", nil)
		return err
	})
	return c
}

// Call makes a request of the worker's REST API, which must succeed, and returns the reply.
func (c *KafkaConnect) Call(t testing.TB, method, path string, body map[string]any) string {
	t.Helper()
	said, err := c.try(t, method, path, body)
	require.NoError(t, err)
	return said
}

func (c *KafkaConnect) try(t testing.TB, method, path string, body map[string]any) (string, error) {
	t.Helper()
	text, err := json.Marshal(body)
	require.NoError(t, err)
	request, err := http.NewRequestWithContext(t.Context(), method, "http://"+c.addr+path, bytes.NewReader(text))
	require.NoError(t, err)
	request.Header.Set("Content-Type", "application/json")
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	said, err := io.ReadAll(reply.Body)
	if reply.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %s", method, path, reply.Status, said)
	}
	return string(said), err
}
