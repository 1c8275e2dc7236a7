package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"binraft/applier/connector/message"
	"binraft/applier/model"
	"binraft/internal/clock"
)

const (
	maxTopicBytes = 249
	metadataPause = 100 * time.Millisecond
)

// topic keeps the number of partitions that it first saw, so a key stays in its partition while the job runs.
type topic struct {
	name       string
	partitions int32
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
func (s *sink) CheckNames(ctx context.Context, tables []*model.Table) error {
	if err := s.config.topic.CheckDistinct("topic", tables, legalName); err != nil {
		return err
	}
	if err := s.config.topic.CheckDistinct("topic", tables, func(name string) string { return strings.ReplaceAll(legalName(name), ".", "_") }); err != nil {
		return fmt.Errorf("to Kafka a dot and an underscore are the same, so %w", err)
	}
	named := slices.ContainsFunc(s.config.topic, func(part message.Part) bool { return part.Field })
	for _, table := range tables {
		if name := legalName(s.config.topic.Name(table.Name)); named && name == legalName(s.config.ddlTopic) {
			return fmt.Errorf("%s would share the topic %s with all DDL: name another with ddl_topic in the URL", table.Name, name)
		}
	}
	if s.config.bareKeys {
		return s.checkCompaction(ctx, tables)
	}
	return nil
}

// checkCompaction refuses a compacted topic for several tables whose keys do not name them. One table's row would erase another's.
func (s *sink) checkCompaction(ctx context.Context, tables []*model.Table) error {
	request, sharing := kmsg.NewPtrDescribeConfigsRequest(), map[string][]model.Name{}
	for _, table := range tables {
		name := legalName(s.config.topic.Name(table.Name))
		if sharing[name] = append(sharing[name], table.Name); len(sharing[name]) == 2 {
			request.Resources = append(request.Resources,
				kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name, ConfigNames: []string{"cleanup.policy"}})
			// A topic that the job creates has the broker's policy.
			if _, err := s.topicNamed(ctx, name); err != nil {
				return s.classify(ctx, err)
			}
		}
	}
	if len(request.Resources) == 0 {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, retryTimeout)
	defer cancel()
	reply, err := request.RequestWith(limited, s.client)
	if err != nil {
		return s.classify(ctx, err)
	}
	for _, topic := range reply.Resources {
		names := sharing[topic.ResourceName]
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
			return s.classify(ctx, fmt.Errorf("topic %s has several tables, so it must not be compacted; allow DescribeConfigs on it, or put {table} in its name: %w", topic.ResourceName, err))
		}
		for _, setting := range topic.Configs {
			if setting.Name == "cleanup.policy" && setting.Value != nil && strings.Contains(*setting.Value, "compact") {
				return fmt.Errorf("topic %s is compacted, and Debezium's keys do not tell rows of %s from those of %s: put {schema} and {table} in its name, or set its cleanup.policy to delete",
					topic.ResourceName, names[0], names[1])
			}
		}
	}
	return nil
}

func (s *sink) topicOf(ctx context.Context, table model.Name) (topic, error) {
	if known, ok := s.byTable[table]; ok {
		return known, nil
	}
	name := cmp.Or(s.config.topic.Name(table), s.config.fallbackTopic)
	found, err := s.topicNamed(ctx, name)
	if err == nil {
		s.byTable[table] = found
	}
	return found, err
}

// topicNamed describes a topic, which it creates if need be.
func (s *sink) topicNamed(ctx context.Context, name string) (topic, error) {
	name = legalName(name)
	ctx, cancel := context.WithTimeout(ctx, retryTimeout)
	defer cancel()
	for created := false; s.partitions[name] == 0; {
		partitions, err := s.countPartitions(ctx, name)
		switch {
		case err == nil:
			s.partitions[name] = partitions
		case errors.Is(err, kerr.UnknownTopicOrPartition) && !created:
			created, err = true, s.create(ctx, name)
		case kerr.IsRetriable(err): // a new topic takes a moment to show
			err = clock.Sleep(ctx, metadataPause)
		}
		if err != nil {
			return topic{}, fmt.Errorf("topic %s: %w", name, err)
		}
	}
	return topic{name: name, partitions: s.partitions[name]}, nil
}

func (s *sink) countPartitions(ctx context.Context, name string) (int32, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &name}}
	reply, err := request.RequestWith(ctx, s.client)
	if err != nil {
		return 0, err
	}
	for _, t := range reply.Topics {
		if t.ErrorCode != 0 || len(t.Partitions) > 0 {
			return int32(len(t.Partitions)), kerr.ErrorForCode(t.ErrorCode)
		}
	}
	return 0, kerr.LeaderNotAvailable
}

func (s *sink) create(ctx context.Context, name string) error {
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: name, NumPartitions: s.config.partitions, ReplicationFactor: brokerDefault}}
	reply, err := request.RequestWith(ctx, s.client)
	if err != nil {
		return err
	}
	for _, t := range reply.Topics {
		if err := kerr.ErrorForCode(t.ErrorCode); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return fmt.Errorf("it is missing, and the job could not create it, so create it yourself: %w", err)
		}
	}
	return nil
}
