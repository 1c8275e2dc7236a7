// Package kafka produces messages to Kafka topics, partitioned by key. It creates missing topics, and sends in
// transactions where the brokers allow it, so that they refuse a runner that has been replaced. Exactly once,
// those transactions also hold the job's checkpoint.
package kafka

import (
	"context"
	"fmt"

	"github.com/sirupsen/logrus"

	"binraft/applier/connector/message"
	"binraft/applier/endpoint"
)

// Connectors returns the connector of kafka://.
func Connectors() []endpoint.Connector {
	return []endpoint.Connector{{
		Scheme: "kafka", Title: "Kafka", TargetKeys: []string{"exactly_once"},
		Syntax: endpoint.Syntax{DefaultPort: "9092", FileOptions: []string{"tls_ca", "tls_cert", "tls_key"}},
		Can:    endpoint.Capabilities{Changes: true, Messages: true, ReadsBack: true},
		OpenWriter: func(ctx context.Context, settings endpoint.WriterSettings) (endpoint.WriterParts, error) {
			return partsOf(Open(ctx, settings))
		},
		OpenStore: func(ctx context.Context, url endpoint.URL, job string) (endpoint.StoreParts, error) {
			s, err := openStore(ctx, url, job)
			return endpoint.StoreParts{Store: s, Epochs: s, Requests: endpoint.RequestQueue{Slot: s}, Transaction: s}, err
		},
	}}
}

func partsOf(w *message.Writer, err error) (endpoint.WriterParts, error) {
	return endpoint.WriterParts{Writer: w, Remove: w.Remove, CheckNames: w.CheckNames, Clear: w.Clear}, err
}

// Open connects to a Kafka cluster, to write at least once.
func Open(ctx context.Context, settings endpoint.WriterSettings) (*message.Writer, error) {
	config, err := configOf(settings)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", settings.URL, err)
	}
	c, err := connect(ctx, settings.URL)
	if err != nil {
		return nil, err
	}
	topics := newTopics(c, config, settings.Notes, settings)
	sink, err := fence(ctx, topics, settings)
	if err != nil {
		c.client.Close()
		return nil, err
	}
	return newWriter(ctx, &target{Sink: sink, topics: topics}, settings)
}

// target is a sink, with all else that a message.Writer asks of Kafka.
type target struct {
	message.Sink
	*topics
	job string
	log logrus.FieldLogger
	// exact tells that consumers read only what is committed, and keepsRows that they may keep rows which a sweep cannot find.
	exact, keepsRows bool
}

// newWriter closes the target if it fails.
func newWriter(ctx context.Context, t *target, settings endpoint.WriterSettings) (*message.Writer, error) {
	t.job, t.log, t.keepsRows = settings.Job, settings.Log, settings.Policy.Accepts(endpoint.AcceptExpired)
	options := message.OptionsOf(settings)
	options.Partitioned, options.MaxBytes = true, int(t.config.messageBytes)-recordOverhead
	w, err := message.NewWriter(t, options)
	if err != nil {
		return nil, err
	}
	keys := fmt.Sprintf("the topic %q and %s", settings.URL.Database(), w.KeySettings())
	if err := t.loadLayout(ctx, keys, w.Truncate == endpoint.TruncateDeletes); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}
