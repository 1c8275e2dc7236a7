package jobfile

import (
	"slices"

	"binraft/applier/connector"
	"binraft/applier/endpoint"
)

// ReaderSettings returns what a reader of one of the job's sources may know of the job.
func (j *Job) ReaderSettings(url endpoint.URL) endpoint.ReaderSettings {
	return endpoint.ReaderSettings{URL: url, Workers: j.Workers, NeedsCounters: j.WritesToDatabase(), Pauses: j.Limit.GivesWay(),
		JobFiles: append(localFiles(j.Checkpoint), j.StateFile, j.RejectFile)}
}

// WriterSettings returns what the writer of one shard may know of the job. The runner adds its own part.
func (j *Job) WriterSettings(target, shard int) endpoint.WriterSettings {
	t := &j.Targets[target]
	return endpoint.WriterSettings{Job: j.Name, URL: t.Shards[shard], Target: target, Shard: shard, Options: t.TargetOptions,
		Sources: len(j.Sources), Workers: j.Workers, Policy: j.Policy()}
}

// Policy returns what the file decides for all of the job's databases.
func (j *Job) Policy() endpoint.Policy {
	return endpoint.Policy{Streams: j.HasLog() && !j.OnlyCopies, StopOnMissingRow: j.OnMissingRow == MissingStop,
		Checkpoint: j.Checkpoint, TwoWay: j.TwoWay, Accept: j.Accept}
}

// StoreURL is where the checkpoint is: at the URL that the file names, else in the first target, else in the state file.
// It is zero for a submitted job that has none of these, whose checkpoint the cluster keeps.
func (j *Job) StoreURL() endpoint.URL {
	switch {
	case !j.Checkpoint.IsZero():
		return j.Checkpoint
	case j.Targets[0].Can().KeepsCheckpoint || j.Targets[0].ExactlyOnce:
		return j.Targets[0].Shards[0]
	case j.StateFile != "":
		return connector.StateFileURL(j.StateFile)
	}
	return endpoint.URL{}
}

// WritesToDatabase tells whether some target has tables.
func (j *Job) WritesToDatabase() bool {
	return slices.ContainsFunc(j.Targets, func(t Target) bool { return t.Can().Tables })
}

// HasUnrecordedTarget tells that the file's `checkpoint` keeps some database from recording the transactions that it has applied.
func (j *Job) HasUnrecordedTarget() bool {
	return !j.Checkpoint.IsZero() && slices.ContainsFunc(j.Targets, func(t Target) bool { return t.Can().RecordsWithCheckpoint })
}

// CopyURL is where the rows of a copy are read.
func (s Source) CopyURL() endpoint.URL {
	if s.Snapshot.URL.IsZero() {
		return s.URL
	}
	return s.Snapshot.URL
}

func isFile(url endpoint.URL) bool { return connector.Of(url).Syntax.Location == endpoint.LocalFile }
