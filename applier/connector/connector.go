// Package connector opens a job's readers, writers and checkpoint store by their URLs. It is the one place that knows them all.
package connector

import (
	"context"
	"fmt"
	"io"

	"binraft/applier/connector/files"
	"binraft/applier/connector/kafka"
	"binraft/applier/connector/lines"
	"binraft/applier/connector/mysql/read"
	"binraft/applier/connector/mysql/write"
	"binraft/applier/connector/postgres"
	"binraft/applier/connector/redis"
	"binraft/applier/connector/statefile"
	"binraft/applier/connector/webhook"
	"binraft/applier/endpoint"
	"binraft/applier/jobfile"
)

// OpenReader opens the source of a full copy.
func OpenReader(ctx context.Context, job *jobfile.Job, url jobfile.URL) (endpoint.Reader, error) {
	switch url.Scheme {
	case "mysql":
		return read.Open(ctx, url, job.Workers)
	case "postgres":
		return postgres.OpenReader(ctx, url, job)
	case "csv", "jsonl", "parquet":
		return files.OpenReader(url, job)
	}
	return nil, fmt.Errorf("%s cannot be a source", url)
}

// OpenWriter opens a target, or one shard of it.
func OpenWriter(ctx context.Context, settings endpoint.Settings, stdout io.Writer) (endpoint.Writer, error) {
	switch settings.URL.Scheme {
	case "mysql":
		return write.Open(ctx, settings)
	case "postgres":
		return postgres.Open(ctx, settings)
	case "kafka":
		return kafka.Open(ctx, settings)
	case "redis", "rediss":
		return redis.Open(ctx, settings)
	case "http", "https":
		return webhook.Open(ctx, settings)
	case "file", "stdout":
		return lines.Open(ctx, settings, stdout)
	case "csv", "jsonl", "parquet":
		return files.Open(ctx, settings)
	}
	return nil, fmt.Errorf("%s cannot be a target", settings.URL)
}

// OpenStore opens the keeper of a job's checkpoint: the one that its file names, else its first target, else its state file.
func OpenStore(ctx context.Context, job *jobfile.Job) (endpoint.Store, error) {
	url := job.Checkpoint
	if url.Scheme == "file" {
		return statefile.Open(url.Path), nil
	} else if url.IsZero() {
		url = job.Targets[0].Shards[0]
	}
	switch url.Scheme {
	case "mysql":
		return write.OpenStore(ctx, url, job.Name)
	case "postgres":
		return postgres.OpenStore(ctx, url, job.Name)
	case "redis", "rediss":
		return redis.OpenStore(ctx, url, job.Name)
	}
	return statefile.Open(job.StateFile), nil
}
