package kafka

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"binraft/applier/connector/message"
	"binraft/applier/endpoint"
	"binraft/applier/model"
)

const maxTopicBytes = 249

// topics knows where a target's messages go.
type topics struct {
	*cluster
	config config
	notes  notes
	layout layout
	// jobHeader is the job's name.
	jobHeader []byte
	// last is the latest record, until the next send.
	last *kgo.Record
	// byKey is the Java client's choice of partition. keyed is its argument, which would else be allocated for each row.
	keyed   kgo.Record
	byKey   kgo.TopicPartitioner
	byName  map[string]topic
	byTable map[model.Name]topic
}

func newTopics(c *cluster, config config, kept endpoint.Notes, settings endpoint.WriterSettings) *topics {
	return &topics{cluster: c, config: config, notes: notesOf(kept, settings), jobHeader: []byte(settings.Job),
		byKey: kgo.StickyKeyPartitioner(nil).ForTopic(""), byName: map[string]topic{}, byTable: map[model.Name]topic{}}
}

// legalName replaces what Kafka forbids in a topic's name by underscores, and ends too long a name with its hash.
func legalName(name string) string {
	legal := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '.' || r == '-' {
			return r
		}
		return '_'
	}, name)
	if legal == "." || legal == ".." {
		return "_" + legal
	} else if len(legal) > maxTopicBytes {
		hash := fmt.Sprintf("-%08x", crc32.ChecksumIEEE([]byte(name)))
		return legal[:maxTopicBytes-len(hash)] + hash
	}
	return legal
}

// CheckNames implements message.NameChecker. Kafka also refuses topics that differ only in a dot for an underscore.
func (t *topics) CheckNames(ctx context.Context, tables []*model.Table) error {
	if err := t.config.topic.CheckDistinct("topic", tables, legalName); err != nil {
		return err
	}
	if err := t.config.topic.CheckDistinct("topic", tables, func(name string) string { return strings.ReplaceAll(legalName(name), ".", "_") }); err != nil {
		return fmt.Errorf("to Kafka a dot and an underscore are the same, so %w", err)
	}
	named := slices.ContainsFunc(t.config.topic, func(part message.Part) bool { return part.Field })
	for _, table := range tables {
		if name := legalName(t.config.topic.Name(table.Name)); named && name == legalName(t.config.ddlTopic) {
			return fmt.Errorf("%s would share the topic %s with all DDL: name another with ddl_topic in the URL", table.Name, name)
		}
	}
	if t.config.bareKeys {
		return t.checkCompaction(ctx, tables)
	}
	return nil
}

// checkCompaction refuses a compacted topic for several tables whose keys do not name them. One table's row would erase another's.
func (t *topics) checkCompaction(ctx context.Context, tables []*model.Table) error {
	sharing := map[string][]model.Name{}
	for _, table := range tables {
		name := t.nameOf(table.Name)
		if sharing[name] = append(sharing[name], table.Name); len(sharing[name]) != 2 {
			continue
		}
		// A topic that the job creates has the broker's policy.
		if _, err := t.named(ctx, name); err != nil {
			return t.classify(ctx, err)
		}
		if policy, err := t.setting(ctx, name, "cleanup.policy"); err != nil {
			return t.classify(ctx, fmt.Errorf("topic %s has several tables, so it must not be compacted; allow DescribeConfigs on it, or put {table} in its name: %w", name, err))
		} else if strings.Contains(policy, "compact") {
			return fmt.Errorf("topic %s is compacted, and Debezium's keys do not tell rows of %s from those of %s: put {schema} and {table} in its name, or set its cleanup.policy to delete",
				name, sharing[name][0], sharing[name][1])
		}
	}
	return nil
}

func (t *topics) nameOf(table model.Name) string {
	return legalName(cmp.Or(t.config.topic.Name(table), t.config.fallbackTopic))
}

// of returns a table's topic.
func (t *topics) of(ctx context.Context, table model.Name) (_ topic, err error) {
	found, known := t.byTable[table]
	if !known {
		if found, err = t.named(ctx, t.nameOf(table)); err == nil {
			t.byTable[table] = found
		}
	}
	return found, err
}

// named returns a topic that is ready for records. It creates one that is missing.
func (t *topics) named(ctx context.Context, name string) (topic, error) {
	name = legalName(name)
	if found, known := t.byName[name]; known {
		return found, nil
	}
	found, err := t.ensureTopic(ctx, kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: t.config.partitions})
	if err == nil {
		err = t.limitBatches(ctx, name, t.config.messageBytes)
	}
	if err == nil {
		found.inUse = t.inUse(found)
		t.byName[name] = found
	}
	return found, err
}
