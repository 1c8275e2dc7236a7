package testbed

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The one account of a Broker, for each SASL mechanism.
const KafkaUser, KafkaPassword = "app", "kafka-Secret-1"

// Broker is a real Apache Kafka in KRaft mode, its own controller.
type Broker struct {
	*Kafka
	*Process
	// Direct is a port that is not behind the proxy. Like that one, it needs no login and allows everything.
	Direct string
	// Secure needs SASL, and TLS with a certificate of Authority. It allows KafkaUser only what Allow has.
	Secure    string
	Authority Authority
	config    string
}

// StartBroker starts an empty broker. Settings add to those of the test bed.
func StartBroker(t testing.TB, settings map[string]string) *Broker {
	t.Helper()
	dir, addr, controller := t.TempDir(), FreeAddr(t), FreeAddr(t)
	b := &Broker{Kafka: kafkaAt(t, addr), Direct: FreeAddr(t), Secure: FreeAddr(t), Authority: NewAuthority(t), config: filepath.Join(dir, "server.properties")}
	keys := filepath.Join(dir, "keys.pem")
	require.NoError(t, os.WriteFile(keys, []byte(readText(t, b.Authority.Key)+readText(t, b.Authority.Cert)), 0o600))
	const login = "org.apache.kafka.common.security."
	all := map[string]string{
		"process.roles": "broker,controller", "node.id": "1", "controller.quorum.voters": "1@" + controller, "log.dirs": filepath.Join(dir, "data"),
		"listeners":                      fmt.Sprintf("PROXIED://%s,DIRECT://%s,SECURE://%s,CONTROLLER://%s", addr, b.Direct, b.Secure, controller),
		"advertised.listeners":           fmt.Sprintf("PROXIED://%s,DIRECT://%s,SECURE://%s", b.Addr, b.Direct, b.Secure),
		"listener.security.protocol.map": "PROXIED:PLAINTEXT,DIRECT:PLAINTEXT,SECURE:SASL_SSL,CONTROLLER:PLAINTEXT",
		"inter.broker.listener.name":     "DIRECT", "controller.listener.names": "CONTROLLER",

		"offsets.topic.replication.factor": "1", "offsets.topic.num.partitions": "1", "group.initial.rebalance.delay.ms": "0",
		"transaction.state.log.replication.factor": "1", "transaction.state.log.min.isr": "1", "transaction.state.log.num.partitions": "1",
		"log.cleaner.backoff.ms": "200", "log.cleaner.dedupe.buffer.size": "4194304", "broker.session.timeout.ms": "4000", "broker.heartbeat.interval.ms": "500",

		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users": "User:ANONYMOUS",
		"ssl.keystore.type": "PEM", "ssl.keystore.location": keys, "ssl.truststore.type": "PEM", "ssl.truststore.location": b.Authority.CA,
		"listener.name.secure.ssl.client.auth": "required", "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
		"listener.name.secure.plain.sasl.jaas.config":         fmt.Sprintf("%splain.PlainLoginModule required user_%s=%q;", login, KafkaUser, KafkaPassword),
		"listener.name.secure.scram-sha-256.sasl.jaas.config": login + "scram.ScramLoginModule required;",
		"listener.name.secure.scram-sha-512.sasl.jaas.config": login + "scram.ScramLoginModule required;",
	}
	maps.Copy(all, settings)
	WriteProperties(t, b.config, all)
	account := fmt.Sprintf("=[name=%s,password=%s]", KafkaUser, KafkaPassword)
	MustRun(t, Java(t, "kafka", "kafka.tools.StorageTool", "format", "--config", b.config, "--cluster-id", "YmlucmFmdC10ZXN0LWJlZA",
		"--add-scram", "SCRAM-SHA-256"+account, "--add-scram", "SCRAM-SHA-512"+account))
	b.Start(t)
	return b
}

// WriteProperties writes the settings of a Java program. They must need no escapes.
func WriteProperties(t testing.TB, path string, settings map[string]string) {
	t.Helper()
	var text []byte
	for name, value := range settings {
		text = fmt.Appendf(text, "%s=%s\n", name, value)
	}
	require.NoError(t, os.WriteFile(path, text, 0o600))
}

// Start starts the broker, or starts it again after Kill, and waits until it serves.
func (b *Broker) Start(t testing.TB) {
	t.Helper()
	b.Process = StartLogged(t, "Kafka", Java(t, "kafka", "-Xmx1g", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "kafka.Kafka", b.config))
	b.withClient(t, func(ctx context.Context, client *kgo.Client) {
		Eventually(t, "Kafka to serve", func() error {
			require.True(t, b.Running(), "Kafka exited")
			return client.Ping(ctx)
		})
	})
}

// Allow lets KafkaUser do something to every resource of a kind whose name has a prefix.
func (b *Broker) Allow(t testing.TB, kind kmsg.ACLResourceType, prefix string, operations ...kmsg.ACLOperation) {
	t.Helper()
	request := kmsg.NewPtrCreateACLsRequest()
	for _, operation := range operations {
		request.Creations = append(request.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: kind, ResourceName: prefix, ResourcePatternType: kmsg.ACLResourcePatternTypePrefixed,
			Principal: "User:" + KafkaUser, Host: "*", Operation: operation, PermissionType: kmsg.ACLPermissionTypeAllow,
		})
	}
	b.withClient(t, func(ctx context.Context, client *kgo.Client) {
		reply, err := request.RequestWith(ctx, client)
		require.NoError(t, err)
		for _, result := range reply.Results {
			require.NoError(t, kerr.ErrorForCode(result.ErrorCode))
		}
	})
}
