package jobfile

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"binraft/applier/connector"
	"binraft/applier/endpoint"
)

// LoadForCluster is Load for a job that a cluster is to run. Its Encode is what ParseSubmitted takes.
func LoadForCluster(path string) (*Job, error) {
	return load(path, &parser{Origin: endpoint.Origin{Dir: filepath.Dir(path), ForCluster: true}, env: os.LookupEnv})
}

// ParseSubmitted is Parse on a member: it reads no variable and no file. The job may leave out its name.
func ParseSubmitted(data []byte, name, dir string) (*Job, error) {
	job, err := parse(data, &parser{Origin: endpoint.Origin{Dir: dir, ForCluster: true, Confined: true}, name: name})
	if err == nil && job.Name != name {
		return nil, errors.New("the job's name differs from the one in the route: make them equal, or leave the key out")
	}
	return job, err
}

// ImpliesBinlog tells that the job follows the log of whichever cluster runs it.
// Each source then has a Binlog without hosts, which the runner must replace.
func (j *Job) ImpliesBinlog() bool {
	return !j.Sources[0].Binlog.IsZero() && j.Sources[0].Binlog.Hosts == nil
}

func (j *Job) implyBinlog(mode field) {
	if j.Mode == ModeFull ||
		slices.ContainsFunc(j.Sources, func(s Source) bool { return !s.URL.Can.ChangeLog || !s.Binlog.IsZero() }) ||
		slices.ContainsFunc(j.Targets, func(t Target) bool { return !t.Can().Changes }) {
		return
	}
	for i := range j.Sources {
		if len(j.Sources) > 1 && j.Sources[i].Channel == "" {
			mode.fail("a channel has the log of one source, and the job has several: give each its channel or a binlog, or say mode: full")
		}
		j.Sources[i].Binlog = connector.MemberURL()
	}
}

// Files lists every file and folder that running the job may open.
func (j *Job) Files() []string {
	paths := append(localFiles(j.Checkpoint), j.StateFile, j.RejectFile)
	for _, source := range j.Sources {
		paths = append(paths, localFiles(source.URL)...)
	}
	for _, target := range j.Targets {
		for _, shard := range target.Shards {
			paths = append(paths, localFiles(shard)...)
		}
	}
	for _, replica := range j.Limit.Replicas {
		paths = append(paths, localFiles(replica)...)
	}
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}

func localFiles(url endpoint.URL) []string { return connector.Of(url).LocalFiles(url) }
