package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"binraft/api/types"
	"binraft/internal/address"
	"binraft/internal/channel/archive"
	"binraft/internal/suggest"
	"binraft/internal/text"
	"binraft/internal/units"
)

// DefaultAdminURL is where a member serves REST, and where the CLI looks for it.
const DefaultAdminURL = "http://127.0.0.1:9595"

const defaultMySQLAddr = "127.0.0.1:3390"

// setting is one flag, which is also a variable and a key of the file.
type setting struct {
	name        string
	defaultText string // as a user would type it
	usage       string // a word in backquotes names the value in the help
	set         func(text string) error
}

// settings lists every setting, bound to the fields of c.
func settings(c *Config) []setting {
	return []setting{
		{"name", "n1", "this member's `NAME`, unique in the cluster", into(&c.Name, parseName)},
		{"data-dir", "binraft-data", "the `DIR` of this member's log", into(&c.DataDir, parsePath)},
		{"admin-url", DefaultAdminURL, "the `URL` at which others reach the REST API", into(&c.AdminURL, address.CanonicalURL)},
		{"peer-url", "http://127.0.0.1:9696", "the `URL` at which other members reach this one", into(&c.PeerURL, address.CanonicalURL)},
		{"mysql-addr", defaultMySQLAddr, "the `HOST:PORT` at which replicas reach this member", into(&c.MySQLAddr, address.CanonicalListenAddr)},
		{"listen-admin", "", "bind REST to this `HOST:PORT` and not to that of --admin-url", into(&c.ListenAdmin, address.CanonicalListenAddr)},
		{"listen-peer", "", "bind the peer port to this `HOST:PORT` and not to that of --peer-url", into(&c.ListenPeer, address.CanonicalListenAddr)},
		{"listen-mysql", "", "bind the MySQL port to this `HOST:PORT` and not to --mysql-addr", into(&c.ListenMySQL, address.CanonicalListenAddr)},
		{"canal-addr", "", "serve subscriptions to Canal's clients on this `HOST:PORT`, usually with port 11111", into(&c.CanalAddr, address.CanonicalListenAddr)},
		{"write-addr", "", "open the write port, which leads to the source, on this `HOST:PORT`", into(&c.WriteAddr, address.CanonicalListenAddr)},
		{"read-addr", "", "open the read port, which leads to the replicas, on this `HOST:PORT`", into(&c.ReadAddr, address.CanonicalListenAddr)},
		{"router-wait", "30s", "the `TIME` for which a new connection to those ports waits for a server, 100ms to 1h", into(&c.RouterWait, durationWithin(100*time.Millisecond, time.Hour))},
		{"hook", "", "run this executable `FILE` before and after each change of source, with the event as JSON on its input", into(&c.Hook, parseExecutable)},
		{"hook-timeout", "5s", "the `TIME` after which the hook is ended, 100ms to 10m", into(&c.HookTimeout, durationWithin(100*time.Millisecond, 10*time.Minute))},
		{"initial-cluster", "", "the first members, as `NAME=URL,...` (default: this one alone)", into(&c.InitialCluster, parsePeers)},
		{"initial-cluster-state", StateNew, "the `STATE` of that cluster: new, or existing for a member that was added", into(&c.InitialClusterState, parseState)},
		{"join", "", "join the cluster of the member at this admin `URL`", into(&c.Join, address.CanonicalURL)},
		{"learner", "", "join as a member that never votes", into(&c.Learner, ParseBool)},
		{"token", "", "the `SECRET` that guards and encrypts REST and the peer port; needed beyond loopback", into(&c.Token, ParseToken)},
		{"token-file", "", "read that secret from this `FILE`, and again whenever it changes, which rotates it", into(&c.TokenFile, parsePath)},
		{"read-token", "", "a second `SECRET`, for dashboards, that allows only statuses and metrics", into(&c.ReadToken, ParseToken)},
		{"allow-plain-http", "", "serve REST and metrics without TLS beyond loopback too, where clients then send the token in clear", into(&c.AllowPlainHTTP, ParseBool)},
		{"plain-http-fallback", "", "on the first start, join through members that are not upgraded yet, sending them the token in clear", into(&c.PlainHTTPFallback, ParseBool)},
		{"segment-size", "1GiB", "the `SIZE` of a segment of the log, 1MiB to 4GiB", into(&c.SegmentSize, sizeWithin(1<<20, 4<<30))},
		{"binlog-file-size", "256MiB", "the `SIZE` at which a binlog file ends, 4KiB to 1GiB", into(&c.BinlogFileSize, sizeWithin(4<<10, 1<<30))},
		{"retain-size", "20GiB", "the `SIZE` of history that a new cluster keeps; 0 for no limit", into(&c.RetainSize, sizeWithin(0, math.MaxInt64))},
		{"reserve-data-size", "", "kingbus's form of --retain-size, as a `NUMBER` of GiB", into(&c.RetainSize, parseGigabytes)},
		{"retain-age", "168h", "the `AGE` of history that a new cluster keeps; 0 for no limit", into(&c.RetainAge, parseDuration)},
		{"archive", "", "upload closed binlog files to this `URL`, file:///DIR or s3://BUCKET/PREFIX; off ends that", into(&c.Archive, parseArchive)},
		{"heartbeat-interval", "100ms", "the `TIME` between the leader's heartbeats", into(&c.HeartbeatInterval, parseRaftTime)},
		{"election-timeout", "1s", "the `TIME` without a heartbeat before an election", into(&c.ElectionTimeout, parseRaftTime)},
		{"peer-compression", "", "compress what passes between this member and the others, by this `METHOD`: zstd or none", into(&c.PeerCompression, parseCompression)},
		{"reader-grace", "30s", "the `TIME` for which a member without a quorum keeps clients that have reached its end", into(&c.ReaderGrace, parseDuration)},
		{"max-connections", "4096", "the largest `NUMBER` of clients on the MySQL port", into(&c.MaxConnections, parseCount)},
		{"job-dir", "", "the only `DIR` under which submitted jobs may use files (default: none)", into(&c.JobDir, filepath.Abs)},
		{"job-memory", "1GiB", "the `SIZE` of memory at which the process of a submitted job is ended, 8MiB to 1TiB", into(&c.JobMemory, sizeWithin(8<<20, 1<<40))},
		{"subscription-memory", "2GiB", "the `SIZE` of memory for the processes of all subscriptions together, 64MiB to 1TiB", into(&c.SubscriptionMemory, sizeWithin(64<<20, 1<<40))},
		{"log-memory", "512MiB", "the `SIZE` of memory for the events that all channels have under way, 16MiB to 1TiB", into(&c.LogMemory, sizeWithin(16<<20, 1<<40))},
		{"disk-budget", "0", "the `SIZE` that the logs of all channels may take together; 0 for the whole disk", into(&c.DiskBudget, sizeWithin(0, math.MaxInt64))},
		{"backlog-rate", "32MiB", "the `SIZE` that channels which are behind fetch in a second, together, while another has semi-sync commits; 0 for no limit", into(&c.BacklogRate, sizeWithin(0, 1<<40))},
		{"log-level", "info", "the least `LEVEL` to log: trace, debug, info, warn, error or fatal", into(&c.LogLevel, parseLevel)},
		{"log-dir", "", "log to binraft.log in this `DIR` and not to standard error", into(&c.LogDir, parsePath)},
		{"metrics-addr", "", "serve /metrics on this `HOST:PORT` too", into(&c.MetricsAddr, address.CanonicalListenAddr)},
		{"cluster-name", "", "the cluster's `NAME` in metrics (default: its ID, which all members share)", into(&c.ClusterName, parseName)},
		{"tls-cert", "", "the PEM `FILE` of this member's certificate for https URLs (default: one from --token)", into(&c.TLSCert, parsePath)},
		{"tls-key", "", "the PEM `FILE` of that certificate's key", into(&c.TLSKey, parsePath)},
		{"tls-ca", "", "the PEM `FILE` of the authority that signs members' certificates", into(&c.TLSCA, parsePath)},
		{"tls-mysql-cert", "", "the PEM `FILE` of the MySQL port's certificate (default: --tls-cert, one from --token, or self-signed)", into(&c.TLSMySQLCert, parsePath)},
		{"tls-mysql-key", "", "the PEM `FILE` of that certificate's key", into(&c.TLSMySQLKey, parsePath)},
	}
}

func into[T any](field *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*field, err = parse(text)
		return err
	}
}

func parsePath(text string) (string, error) { return text, nil }

// parseExecutable refuses at the start what would otherwise first fail in the middle of a failover.
func parseExecutable(text string) (string, error) {
	path, err := filepath.Abs(text)
	if err != nil {
		return "", err
	}
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return "", errors.New("there is no such file: want the path of a program or script, without arguments")
	case err != nil:
		return "", err
	case !info.Mode().IsRegular():
		return "", errors.New("that is not a file: want the path of a program or script")
	case unix.Access(path, unix.X_OK) != nil:
		return "", errors.New("this user may not execute that file: allow it with chmod +x")
	}
	return path, nil
}

// ArchiveOff is the value of --archive that ends archiving.
const ArchiveOff = "off"

func parseArchive(text string) (string, error) {
	if strings.EqualFold(text, ArchiveOff) {
		return ArchiveOff, nil
	}
	return text, archive.CheckURL(text)
}

func parseName(text string) (string, error) { return text, types.CheckMemberName(text) }

// ParseToken checks that a token can travel in an HTTP header.
func ParseToken(text string) (string, error) {
	text = strings.TrimSpace(text)
	if strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", errors.New("want printable ASCII without spaces")
	}
	return text, nil
}

// ReadTokens returns the secrets in a --token-file, one on each line, the one to use first.
func ReadTokens(path string) (tokens []string, err error) {
	const mostTokens = 4
	content, err := os.ReadFile(path)
	if err == nil {
		content, err = text.Decode(content)
	}
	for line := range strings.Lines(string(content)) {
		token, bad := ParseToken(line)
		if err = cmp.Or(err, bad); token != "" {
			tokens = append(tokens, token)
		}
	}
	if err == nil && (len(tokens) == 0 || len(tokens) > mostTokens) {
		err = fmt.Errorf("%s has %d secrets: want 1 to %d, one on each line", path, len(tokens), mostTokens)
	}
	if err != nil {
		return nil, fmt.Errorf("--token-file: %w", err)
	}
	return tokens, nil
}

func parseChoice(text string, choices ...string) (string, error) {
	if word := strings.ToLower(text); slices.Contains(choices, word) {
		return word, nil
	}
	return "", fmt.Errorf("want one of %s; did you mean %s?", strings.Join(choices, ", "), suggest.Nearest(text, choices))
}

func parseState(text string) (string, error) { return parseChoice(text, StateNew, StateExisting) }

func parseLevel(text string) (logrus.Level, error) {
	word, err := parseChoice(text, "trace", "debug", "info", "warn", "warning", "error", "fatal")
	if err != nil {
		return 0, err
	}
	return logrus.ParseLevel(word)
}

// ParseBool reads a switch from a variable or a file.
func ParseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, errors.New("want true or false")
}

func parseCompression(text string) (bool, error) {
	if word := strings.ToLower(text); word == "zstd" || word == "none" {
		return word == "zstd", nil
	}
	on, err := ParseBool(text)
	if err != nil {
		return false, errors.New("want zstd or none, or true or false")
	}
	return on, nil
}

func parseCount(text string) (int, error) {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || n < 1 {
		return 0, errors.New("want a whole number, 1 or more")
	}
	return int(n), nil
}

func parseGigabytes(text string) (int64, error) {
	n, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		return 0, errors.New("want a whole number of GiB, or use retain-size with a unit")
	}
	return int64(n) << 30, nil
}

func sizeWithin(least, most units.Size) func(string) (int64, error) {
	return func(text string) (int64, error) {
		size, err := units.ParseSize(text)
		if err == nil && (size < least || size > most) {
			err = fmt.Errorf("want a size from %v to %v", least, most)
		}
		return int64(size), err
	}
}

func parseDuration(text string) (time.Duration, error) {
	d, err := units.ParseDuration(text)
	return time.Duration(d), err
}

func durationWithin(least, most time.Duration) func(string) (time.Duration, error) {
	return func(text string) (time.Duration, error) {
		d, err := parseDuration(text)
		if err == nil && (d < least || d > most) {
			err = fmt.Errorf("want a time from %v to %v", units.Duration(least), units.Duration(most))
		}
		return d, err
	}
}

// parseRaftTime reads a bare number as milliseconds, as etcd does.
func parseRaftTime(text string) (time.Duration, error) {
	if strings.Trim(text, "0123456789") == "" {
		text += "ms"
	}
	d, err := parseDuration(text)
	if err == nil && (d < time.Millisecond || d > time.Hour) {
		err = errors.New("want a time from 1ms to 1h")
	}
	return d, err
}

func parsePeers(text string) ([]Peer, error) {
	var peers []Peer
	names, urls := map[string]bool{}, map[string]bool{}
	for entry := range strings.SplitSeq(text, ",") {
		if strings.TrimSpace(entry) == "" {
			continue
		}
		name, rawURL, ok := strings.Cut(entry, "=")
		if !ok {
			return nil, fmt.Errorf("entry %d: want NAME=URL, such as n1=http://10.0.0.1:9696", len(peers)+1)
		}
		name = strings.TrimSpace(name)
		if err := types.CheckMemberName(name); err != nil {
			return nil, fmt.Errorf("the name in entry %d: %w", len(peers)+1, err)
		}
		url, err := address.CanonicalURL(rawURL)
		switch {
		case err != nil:
			return nil, fmt.Errorf("the URL of %s: %w", name, err)
		case names[name]:
			return nil, fmt.Errorf("%s is listed twice", name)
		case urls[url]:
			return nil, fmt.Errorf("%s is listed twice", url)
		}
		names[name], urls[url] = true, true
		peers = append(peers, Peer{Name: name, URL: url})
	}
	if peers == nil {
		return nil, errors.New("want NAME=URL for each member, with commas between")
	}
	return peers, nil
}
