// Package config reads and checks a member's settings, which come from flags,
// BINRAFT_ variables and a YAML file, in that order of precedence.
package config

import (
	"time"

	"github.com/sirupsen/logrus"
)

// Values of Config.InitialClusterState.
const (
	StateNew      = "new"
	StateExisting = "existing"
)

// Peer is an entry of --initial-cluster.
type Peer struct {
	Name string
	URL  string
}

// Config is a member's checked settings. URLs are canonical (scheme://host:port)
// and every default has been filled in.
type Config struct {
	Name    string
	DataDir string

	// What others dial.
	AdminURL  string
	PeerURL   string
	MySQLAddr string
	// What this member binds, as host:port.
	ListenAdmin string
	ListenPeer  string
	ListenMySQL string
	// MySQLAddrDefaulted says that no MySQL address was asked for. Members
	// that share a host then share the default, so only one can bind it.
	MySQLAddrDefaulted bool

	// WriteAddr and ReadAddr are what the write port and the read port bind; "" leaves one closed.
	WriteAddr string
	ReadAddr  string
	// CanalAddr is what the port for Canal's clients binds; "" leaves it closed.
	CanalAddr string
	// RouterWait is how long a new connection to those ports waits for a server.
	RouterWait time.Duration
	// Hook is the absolute path of the program that hears of each change of source, or "".
	Hook        string
	HookTimeout time.Duration

	// These four matter only to an empty data directory.
	InitialCluster      []Peer // holds this member; nil with Join
	InitialClusterState string
	Join                string // the admin URL of any member
	Learner             bool

	Token string
	// TokenFile, if set, is read again while the member runs. Tokens has its lines at the start, or else Token, and Token is the last of them.
	TokenFile string
	Tokens    []string
	// ReadToken allows only reads over REST. It needs Token, and differs from it.
	ReadToken string
	// AllowPlainHTTP serves REST and metrics without TLS beyond loopback too.
	AllowPlainHTTP bool
	// PlainHTTPFallback lets an empty data directory ask members that have no TLS for the membership.
	PlainHTTPFallback bool

	SegmentSize    int64
	BinlogFileSize int64
	RetainSize     int64         // for a new cluster only; 0 means no limit
	RetainAge      time.Duration // for a new cluster only; 0 means no limit
	// Archive is a URL, ArchiveOff, or empty to keep the cluster's.
	Archive string

	HeartbeatInterval time.Duration
	ElectionTimeout   time.Duration // >= 5 * HeartbeatInterval
	PeerCompression   bool
	// ReaderGrace is how long a member that is cut off from the quorum keeps
	// the clients that have read to the end of its log.
	ReaderGrace    time.Duration
	MaxConnections int

	JobDir    string // absolute; "" allows submitted jobs no files
	JobMemory int64
	// SubscriptionMemory is for the processes of all subscriptions together.
	SubscriptionMemory int64
	// LogMemory and DiskBudget are for all channels together. A DiskBudget of 0 is the whole disk.
	LogMemory, DiskBudget int64
	// BacklogRate bounds the channels that are behind, together, while another has semi-sync commits. 0 does not.
	BacklogRate int64

	LogLevel    logrus.Level
	LogDir      string // "" logs to standard error
	MetricsAddr string // "" serves metrics on the REST port only
	ClusterName string // "" stands for the cluster's Raft ID

	// Paths of PEM files.
	TLSCert      string
	TLSKey       string
	TLSCA        string
	TLSMySQLCert string // TLSCert unless set
	TLSMySQLKey  string
}
