package kafka

import (
	"context"
	"fmt"
	"maps"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"
)

// A checkpoint is partition 0 of a compacted topic. Its keys are epochKey, requestPrefix + ID
// for each request, and documentPrefix + NAME/N for the parts of each document, from 0 on.
const (
	epochKey       = "epoch"
	requestPrefix  = "request/"
	documentPrefix = "document/"
	partBytes      = 512 << 10
	// segmentBytes is small, as a new runner reads all that is not compacted, and the last segment never is.
	segmentBytes = 4 << 20
)

// checkpointName is that of a job's topic, and its transactional id.
func checkpointName(job string) string { return "binraft." + job + ".checkpoint" }

func partKey(document string, part int) string {
	return documentPrefix + document + "/" + strconv.Itoa(part)
}

// journal reads a job's checkpoint topic. It is safe for concurrent use.
type journal struct {
	*cluster
	name string
	// lock guards the rest. Unlike a mutex, it can be waited for with a context.
	lock *semaphore.Weighted
	// reader is nil until the topic is found.
	reader *reader
	latest entries
}

// entries has the latest committed record of each key.
type entries map[string]*kgo.Record

// ensure creates the topic, or makes sure that it forgets nothing.
func (j *journal) ensure(ctx context.Context) error {
	_, err := j.ensureTopic(ctx, kmsg.CreateTopicsRequestTopic{Topic: j.name, NumPartitions: 1, Configs: []kmsg.CreateTopicsRequestTopicConfig{
		{Name: "cleanup.policy", Value: new("compact")}, {Name: "segment.bytes", Value: new(strconv.Itoa(segmentBytes))},
	}})
	if err != nil {
		return j.classify(ctx, err)
	}
	if policy, err := j.setting(ctx, j.name, "cleanup.policy"); err != nil {
		return j.classify(ctx, fmt.Errorf("topic %s holds the checkpoint, so it must be compacted; allow DescribeConfigs on it: %w", j.name, err))
	} else if policy != "compact" {
		return fmt.Errorf("topic %s holds the checkpoint, and would let it expire: set its cleanup.policy to compact", j.name)
	}
	return nil
}

// read returns what is committed. It waits up to patience for the end of a transaction that is open, or whose
// commit has returned and is not marked yet. settled tells that there was none left to wait for.
func (j *journal) read(ctx context.Context, patience time.Duration) (_ entries, settled bool, _ error) {
	if err := j.lock.Acquire(ctx, 1); err != nil {
		return nil, false, err
	}
	defer j.lock.Release(1)
	if err := j.open(ctx); err != nil || j.reader == nil {
		return nil, true, j.classify(ctx, err)
	}
	var wait time.Duration
	for end, began := int64(-1), time.Now(); ; wait = metadataPause {
		fetched, err := j.reader.fetch(ctx, wait)
		if err != nil {
			return nil, false, j.classify(ctx, err)
		} else if end < 0 {
			end = fetched.HighWatermark
		}
		for _, record := range fetched.Records {
			if record.Value == nil {
				delete(j.latest, string(record.Key))
			} else {
				j.latest[string(record.Key)] = record
			}
		}
		// Only the last stable offset is sure to lie between transactions.
		if settled = j.reader.next >= end; j.reader.next >= fetched.LastStableOffset && (settled || time.Since(began) >= patience) {
			return maps.Clone(j.latest), settled, nil
		}
	}
}

func (j *journal) open(ctx context.Context) error {
	if j.reader != nil {
		return nil
	}
	found, err := j.findTopic(ctx, j.name)
	if err != nil || found.partitions == 0 {
		return err
	}
	starts, err := j.offsets(ctx, found, earliest)
	if err == nil {
		j.reader, j.latest = &reader{cluster: j.cluster, topic: found, committed: true, next: starts[0]}, entries{}
	}
	return err
}

// record makes an entry. One without a value removes its key.
func (j *journal) record(key string, value []byte) kgo.Record {
	return kgo.Record{Topic: j.name, Key: []byte(key), Value: value}
}

func (e entries) epoch() (epoch int64) {
	if record := e[epochKey]; record != nil {
		epoch, _ = strconv.ParseInt(string(record.Value), 10, 64)
	}
	return epoch
}

// parts counts those of each document.
func (e entries) parts() map[string]int {
	counts := map[string]int{}
	for key := range e {
		if name, is := strings.CutPrefix(key, documentPrefix); is {
			counts[path.Dir(name)]++
		}
	}
	return counts
}

func (e entries) documents() (map[string][]byte, error) {
	documents := map[string][]byte{}
	for name, count := range e.parts() {
		for part := range count {
			record := e[partKey(name, part)]
			if record == nil {
				return nil, fmt.Errorf("the checkpoint's topic lacks the key %s: start over with `binraft job reset`", partKey(name, part))
			}
			documents[name] = append(documents[name], record.Value...)
		}
	}
	return documents, nil
}
