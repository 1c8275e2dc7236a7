package testbed

import (
	"maps"
	"path/filepath"
	"testing"
)

// StartConnect runs one of Debezium's connectors in a standalone Kafka Connect, with the JSON converter's defaults.
// Worker has further settings of Connect itself.
func StartConnect(t testing.TB, broker *Broker, worker, connector map[string]string) *Process {
	t.Helper()
	const converter = "org.apache.kafka.connect.json.JsonConverter"
	dir := t.TempDir()
	settings := map[string]string{
		"bootstrap.servers": broker.Direct, "listeners": "http://" + FreeAddr(t), "offset.storage.file.filename": filepath.Join(dir, "offsets"),
		"key.converter": converter, "value.converter": converter,
		"plugin.discovery": "service_load", // the default scans every jar, for half a minute
	}
	maps.Copy(settings, worker)
	WriteProperties(t, filepath.Join(dir, "worker.properties"), settings)
	WriteProperties(t, filepath.Join(dir, "connector.properties"), connector)
	// The heap is that of Kafka's own start script.
	return StartLogged(t, "Kafka Connect", Java(t, "debezium", "-Xms256M", "-Xmx2G", "-Duser.timezone=UTC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"org.apache.kafka.connect.cli.ConnectStandalone", filepath.Join(dir, "worker.properties"), filepath.Join(dir, "connector.properties")))
}
