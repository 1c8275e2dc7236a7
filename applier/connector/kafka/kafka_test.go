package kafka

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"binraft/applier/connector/message"
	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

func parseURL(t *testing.T, address string) endpoint.URL {
	t.Helper()
	url, err := Connectors()[0].ParseURL(address, endpoint.Origin{})
	require.NoError(t, err)
	return url
}

func open(t *testing.T, address, job, format string) (*message.Writer, error) {
	t.Helper()
	w, err := Open(t.Context(), endpoint.WriterSettings{Job: job, Options: endpoint.TargetOptions{Format: format}, URL: parseURL(t, address)})
	if err == nil {
		t.Cleanup(w.Close)
	}
	return w, err
}

func mustOpen(t *testing.T, broker *testbed.Kafka, rest, format string) *message.Writer {
	t.Helper()
	w, err := open(t, broker.URL(rest), broker.Prefix, format)
	require.NoError(t, err)
	return w
}

func tableNamed(name string) *model.Table {
	return &model.Table{
		Name:    model.Name{Schema: "shop", Table: name},
		Columns: []model.Column{{Name: "id", Type: "int"}, {Name: "note", Type: "text", Charset: "utf8mb4"}},
		Keys:    []model.Key{{Primary: true, Unique: true, Parts: []model.KeyPart{{Column: "id"}}}},
	}
}

func rowOf(id int, note string) model.Row {
	return model.Row{model.Of(strconv.Itoa(id)), model.Of(note)}
}

func batchOf(changes ...model.Change) endpoint.Batch {
	for i := range changes {
		changes[i].Index = i
	}
	return endpoint.Batch{Transactions: []model.Transaction{{GTID: gtid.GTID{Number: 1}, Changes: changes}}}
}

func oneInsert() endpoint.Batch {
	return batchOf(model.Change{Table: tableNamed("t"), After: rowOf(1, "")})
}

func ddlOf(kind model.DDLKind, before, after *model.Table) *model.Transaction {
	return &model.Transaction{GTID: gtid.GTID{Number: 2}, DDL: &model.DDL{Kind: kind, Tables: []model.TableChange{{Before: before, After: after}}}}
}

func sizes(partitions [][]*kgo.Record) (counts []int) {
	for _, records := range partitions {
		counts = append(counts, len(records))
	}
	return counts
}

func TestEachKeyKeepsItsPartitionAndOrder(t *testing.T) {
	broker := testbed.StartKafka(t)
	w := mustOpen(t, broker, ".{schema}.{table}?partitions=3", "debezium")
	table := tableNamed("größe 1")
	var changes []model.Change
	for id := range 30 {
		changes = append(changes,
			model.Change{Table: table, After: rowOf(id, "a")},
			model.Change{Table: table, Before: rowOf(id, "a"), After: rowOf(id+100, "a")},
			model.Change{Table: table, After: rowOf(id, "b")})
	}
	_, err := w.Apply(t.Context(), batchOf(changes...))
	require.NoError(t, err)

	partitions := broker.Records(t, ".shop.gr__e_1")
	require.Len(t, partitions, 3)
	history := map[string]string{}
	for partition, records := range partitions {
		require.NotEmpty(t, records)
		for _, r := range records {
			require.Equal(t, kgo.StickyKeyPartitioner(nil).ForTopic("").Partition(r, 3), partition)
			id := r.Headers[0].Value
			history[string(r.Key)] += string(id[len(id)-1])
			require.Equal(t, id[len(id)-1] == 't', r.Value == nil)
			for _, header := range r.Headers[2:] {
				history[string(r.Key)] += "(" + header.Key + string(header.Value) + ")"
			}
		}
	}
	require.Len(t, history, 60)
	require.Equal(t, `id(__debezium.newkey{"id":107})t(__debezium.newkey{"id":107})i`, history[`{"id":7}`])
	require.Equal(t, `i(__debezium.oldkey{"id":7})`, history[`{"id":107}`])
}

func TestPlacement(t *testing.T) {
	broker := testbed.StartKafka(t)
	a, b, keyless := tableNamed("a"), tableNamed("b"), tableNamed("keyless")
	keyless.Keys = nil
	withMessages := func(rest, format string) *message.Writer {
		options := endpoint.TargetOptions{Format: format, MessageOptions: endpoint.MessageOptions{Truncate: endpoint.TruncateMessage, OutputDDL: true}}
		return openWith(t, broker.URL(rest), options, memory{})
	}

	require.NoError(t, mustOpen(t, broker, "?partitions=2", "canal").Alter(t.Context(), ddlOf(model.AlterTable, a, a)))
	require.Nil(t, broker.Records(t, ""), "by default no DDL is among the rows, even in a topic with the job's name")
	require.Equal(t, []int{1, 0}, sizes(broker.Records(t, ".ddl")))

	canal := withMessages(".canal.{table}?partitions=2", "canal")
	require.NoError(t, canal.Alter(t.Context(), ddlOf(model.RenameTable, a, b)))
	require.NoError(t, canal.Empty(t.Context(), b))
	require.NoError(t, canal.Alter(t.Context(), &model.Transaction{DDL: &model.DDL{Kind: model.CreateDatabase, Database: "shop"}}))
	require.Equal(t, []int{1, 1}, sizes(broker.Records(t, ".canal.a")))
	require.Equal(t, []int{2, 2}, sizes(broker.Records(t, ".canal.b")))
	require.Equal(t, []int{1, 1}, sizes(broker.Records(t, "")), "what has no table goes to the job's topic")

	debezium := withMessages(".debezium.{table}?partitions=2", "debezium")
	require.NoError(t, debezium.Alter(t.Context(), ddlOf(model.AlterTable, a, a)))
	require.NoError(t, debezium.Alter(t.Context(), ddlOf(model.TruncateTable, a, a)))
	require.Equal(t, []int{2, 1}, sizes(broker.Records(t, "")))
	require.Equal(t, []int{1, 1}, sizes(broker.Records(t, ".debezium.a")))

	maxwell := withMessages(".maxwell?partitions=2&ddl_topic="+broker.Prefix+".statements", "maxwell")
	changes := make([]model.Change, 20)
	for i := range changes {
		changes[i] = model.Change{Table: keyless, After: rowOf(i, "")}
	}
	_, err := maxwell.Apply(t.Context(), batchOf(changes...))
	require.NoError(t, err)
	require.NoError(t, maxwell.Alter(t.Context(), ddlOf(model.DropTable, a, nil)))
	require.ElementsMatch(t, []int{0, 20}, sizes(broker.Records(t, ".maxwell")))
	require.Equal(t, []int{1, 0}, sizes(broker.Records(t, ".statements")))
}

func TestEachMessageIsSentOrRejected(t *testing.T) {
	broker := testbed.StartKafka(t)
	long := "." + strings.Repeat("x", 220)
	w := mustOpen(t, broker, long+"?partitions=1&max_message_bytes=2000", "canal")
	chunk, rejected := endpoint.Chunk{Table: tableNamed("t")}, 0
	for size := 900; size < 2000; size += 10 {
		chunk.Rows = append(chunk.Rows, rowOf(size, strings.Repeat("x", size)))
	}
	chunk.Reject = func(_ int, cause error) error {
		require.ErrorContains(t, cause, "the target takes")
		rejected++
		return nil
	}
	require.NoError(t, w.Copy(t.Context(), chunk))
	require.Positive(t, rejected)
	require.Equal(t, []int{len(chunk.Rows) - rejected}, sizes(broker.Records(t, long)))
}

func TestEachTopicKeepsItsOwnLimit(t *testing.T) {
	broker := testbed.StartKafka(t)
	broker.CreateTopic(t, "", 1, "max.message.bytes", "5000")
	w, chunk := mustOpen(t, broker, "", "canal"), endpoint.Chunk{Table: tableNamed("t")}
	for id := range 200 {
		chunk.Rows = append(chunk.Rows, rowOf(id, rand.Text()+rand.Text()+rand.Text()))
	}
	require.NoError(t, w.Copy(t.Context(), chunk), "each message fits, though not all in one batch")
	require.Equal(t, []int{200}, sizes(broker.Records(t, "")))

	chunk.Rows = []model.Row{rowOf(1, strings.Repeat("x", 5000))}
	err := w.Copy(t.Context(), chunk)
	require.ErrorContains(t, err, "raise the topic's max.message.bytes")
	require.False(t, endpoint.IsRetryable(err))
}

func TestOutageIsRetryable(t *testing.T) {
	broker := testbed.StartKafka(t)
	broker.Cut()
	_, err := open(t, broker.URL(""), "job", "canal")
	require.True(t, endpoint.IsRetryable(err), "%v", err)
}

// startFake is for tests that script the broker.
func startFake(t *testing.T, options ...kfake.Opt) *kfake.Cluster {
	t.Helper()
	cluster, err := kfake.NewCluster(append(options, kfake.NumBrokers(1))...)
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

func TestUnansweredWriteObeysTheContext(t *testing.T) {
	cluster := startFake(t)
	w, err := open(t, "kafka://"+cluster.ListenAddrs()[0], "job", "canal")
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	requests := make(chan *kmsg.ProduceRequest, 1)
	cluster.ControlKey(int16(kmsg.Produce), func(request kmsg.Request) (kmsg.Response, error, bool) {
		requests <- request.(*kmsg.ProduceRequest)
		cancel()
		return nil, nil, true
	})
	_, err = w.Apply(ctx, oneInsert())
	require.ErrorIs(t, err, context.Canceled)

	request := <-requests
	require.EqualValues(t, -1, request.Acks)
	var batch kmsg.RecordBatch
	require.NoError(t, batch.ReadFrom(request.Topics[0].Partitions[0].Records))
	require.GreaterOrEqual(t, batch.ProducerID, int64(0), "the producer is idempotent")
}

func TestTopicThatMayNotBeCreatedStops(t *testing.T) {
	cluster := startFake(t)
	cluster.ControlKey(int16(kmsg.CreateTopics), func(request kmsg.Request) (kmsg.Response, error, bool) {
		reply := request.ResponseKind().(*kmsg.CreateTopicsResponse)
		reply.Topics = []kmsg.CreateTopicsResponseTopic{{Topic: "job.shop.t", ErrorCode: kerr.PolicyViolation.Code}}
		return reply, nil, true
	})
	w, err := open(t, "kafka://"+cluster.ListenAddrs()[0], "job", "canal")
	require.NoError(t, err)
	_, err = w.Apply(t.Context(), oneInsert())
	require.ErrorContains(t, err, "topic job.shop.t: it is missing")
	require.False(t, endpoint.IsRetryable(err))
}

func TestTLSAndSASL(t *testing.T) {
	authority := testbed.NewAuthority(t)
	for _, mechanism := range []string{"plain", "scram-sha-256", "scram-sha-512"} {
		cluster := startFake(t, kfake.EnableSASL(), kfake.Superuser(strings.ToUpper(mechanism), "app", "Secret-1"),
			kfake.TLS(&tls.Config{Certificates: []tls.Certificate{authority.KeyPair(t)}, ClientAuth: tls.RequireAnyClientCert}))
		rest := "@" + cluster.ListenAddrs()[0] + "/t?tls_cert=" + authority.Cert + "&tls_key=" + authority.Key + "&sasl=" + mechanism
		w, err := open(t, "kafka://app:Secret-1"+rest+"&tls_ca="+authority.CA, "job", "canal")
		require.NoError(t, err)
		_, err = w.Apply(t.Context(), oneInsert())
		require.NoError(t, err)

		_, err = open(t, "kafka://app:Secret-2"+rest+"&tls_ca="+authority.CA, "job", "canal")
		require.Error(t, err)
		require.NotContains(t, err.Error(), "Secret")
		_, err = open(t, "kafka://app:Secret-1"+rest, "job", "canal")
		require.ErrorContains(t, err, "tls_ca")
		require.False(t, endpoint.IsRetryable(err))
	}
}

func TestBadURLs(t *testing.T) {
	addr := testbed.FreeAddr(t)
	for rest, want := range map[string]string{
		"{id}": "{schema} and {table}", "t?acks=1": "unknown", "t?partitions=0": "from 1", "t?sasl=plain": "needs a login", "t?tls=maybe": "tls must be",
	} {
		_, err := open(t, "kafka://"+addr+"/"+rest, "job", "canal")
		require.ErrorContains(t, err, want)
		require.False(t, endpoint.IsRetryable(err))
	}
}

func TestLegalName(t *testing.T) {
	require.Equal(t, "_..", legalName(".."))
	long := strings.Repeat("x", 300)
	require.Len(t, legalName(long), maxTopicBytes)
	require.NotEqual(t, legalName(long+"a"), legalName(long+"b"))
}
