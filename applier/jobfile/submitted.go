package jobfile

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"binraft/api/types"
)

// LoadForCluster is Load for a job that a cluster is to run. Its Encode is what ParseSubmitted takes.
func LoadForCluster(path string) (*Job, error) {
	return load(path, &reading{dir: filepath.Dir(path), env: os.LookupEnv, forCluster: true})
}

// ParseSubmitted is Parse on a member: it reads no variable and no file. The job may leave out its name.
func ParseSubmitted(data []byte, name, dir string) (*Job, error) {
	job, err := parse(data, &reading{dir: dir, name: name, forCluster: true, confined: true})
	if err == nil && job.Name != name {
		return nil, errors.New("the job's name differs from the one in the route: make them equal, or leave the key out")
	}
	return job, err
}

// ImpliesBinlog tells that the job follows the log of whichever cluster runs it.
// Its one source then has a Binlog without hosts, which the runner must replace.
func (j *Job) ImpliesBinlog() bool {
	return !j.Sources[0].Binlog.IsZero() && j.Sources[0].Binlog.Hosts == nil
}

func (j *Job) implyBinlog(mode field) {
	if len(j.Sources) == 0 || mode.choice(ModeAll, ModeFull, ModeIncremental) == ModeFull ||
		slices.ContainsFunc(j.Sources, func(s Source) bool { return s.URL.Scheme != "mysql" || !s.Binlog.IsZero() }) ||
		slices.ContainsFunc(j.Targets, func(t Target) bool { return isFolder(t.scheme()) }) {
		return
	}
	if len(j.Sources) > 1 {
		mode.fail("the cluster has the log of one source, and the job has several: give each a binlog, or say mode: full")
	}
	j.Sources[0].Binlog = URL{Scheme: "mysql"}
}

func readMembers(f field) (names []string) {
	for _, item := range f.list() {
		name := item.text()
		if err := types.CheckMemberName(name); err != nil {
			item.fail("%w", err)
		}
		names = append(names, name)
	}
	if f.given() && names == nil {
		f.fail("name at least one member, or leave the key out")
	}
	return names
}

// dropDefaultFiles leaves a job only the files that it asks for, as each ties it to one member.
func (j *Job) dropDefaultFiles(keys map[string]field) {
	for _, key := range []string{"state_file", "reject_file"} {
		if climbs(keys[key].text()) {
			keys[key].fail("%w", errClimbs)
		}
	}
	if !keys["state_file"].given() {
		j.StateFile = ""
	}
	if !keys["reject_file"].given() && (j.ErrorLimit == 0 || !keys["reject_file"].confined) {
		j.RejectFile = ""
	}
}

var errClimbs = errors.New("a job that the cluster runs may have no .. in a path")

func climbs(path string) bool { return slices.Contains(strings.Split(path, "/"), "..") }

// checkForCluster refuses a URL that would lead to more of a member than a file that Files names.
func (u URL) checkForCluster(written string) error {
	_, rest, _ := strings.Cut(written, ":")
	rest, _, _ = strings.Cut(rest, "?")
	path, _ := url.PathUnescape(rest) // parseURL has checked it
	switch {
	case u.Scheme == "stdout":
		return errors.New("a job that the cluster runs has no standard output: give it another target, or use `binraft job run`")
	case u.Hosts == nil && climbs(path), slices.ContainsFunc(u.files(), climbs):
		return errClimbs
	case u.Scheme != "postgres":
		return nil
	case u.User == "" || strings.Contains(strings.Join(u.Hosts, ""), "%"):
		return errors.New("a job that the cluster runs needs postgres://USER:PASSWORD@HOST, with no zone in the host")
	case strings.ContainsAny(strings.Join(u.files(), ""), " #"):
		// The library reads these otherwise, and would open another file than the one that is checked.
		return errors.New("the path of a TLS file may hold no space, + or #")
	}
	allowed := []string{"application_name", "channel_binding", "connect_timeout", "dbname", "options", "password", "require_auth", "search_path",
		"sslcert", "sslcertmode", "sslkey", "sslmode", "sslnegotiation", "sslpassword", "sslrootcert", "sslsni", "target_session_attrs"}
	for _, key := range slices.Sorted(maps.Keys(u.Query)) {
		if !slices.Contains(allowed, key) || len(u.Query[key]) > 1 {
			return fmt.Errorf("in a job that the cluster runs, the query of a postgres URL takes only these, once each: %s", strings.Join(allowed, ", "))
		}
	}
	return nil
}

func (u URL) files() (paths []string) {
	if u.Scheme == "file" || isFolder(u.Scheme) {
		return []string{u.Path}
	}
	for _, key := range map[string][]string{"postgres": {"sslrootcert", "sslcert", "sslkey"}, "kafka": {"tls_ca", "tls_cert", "tls_key"}}[u.Scheme] {
		paths = append(paths, slices.DeleteFunc(slices.Clone(u.Query[key]), func(path string) bool {
			return path == "" || key == "sslrootcert" && path == "system"
		})...)
	}
	return paths
}

// Files lists every file and folder that running the job may open.
func (j *Job) Files() []string {
	paths := append(j.Checkpoint.files(), j.StateFile, j.RejectFile)
	for _, source := range j.Sources {
		paths = append(paths, source.URL.files()...)
	}
	for _, target := range j.Targets {
		for _, shard := range target.Shards {
			paths = append(paths, shard.files()...)
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}
