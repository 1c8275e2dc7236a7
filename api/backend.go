package api

import (
	"context"
	"encoding/json"
	"io"
	"iter"
	"net/http"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"binraft/api/types"
	"binraft/internal/trust"
)

// Options configures the handler. New needs every backend, and one value may serve as several.
type Options struct {
	// Access guards every route but those for load balancers. Without a root token, only
	// requests addressed to a loopback host are taken.
	Access Access
	// Metrics serves /metrics.
	Metrics http.Handler
	Logger  logrus.FieldLogger
	// Dialer connects to the other members.
	Dialer trust.Dialer
	// RequireTLS refuses plain HTTP from beyond loopback. Other members are exempt while Upgrading returns true.
	RequireTLS bool
	Upgrading  func() bool
	// LeaderWait is how long a call waits for a leader. Zero means 5 seconds.
	LeaderWait time.Duration

	// Backends are those of the default channel, whose leader also changes what concerns the whole cluster.
	*Backends
	Channels Channels
	Tokens   Tokens
	Audit    Audit
}

// Backends are one channel's.
type Backends struct {
	Node     Node
	Members  Members
	Syncer   Syncer
	Server   Server
	Users    Users
	Sessions Sessions
	Failover Failover
	Binlog   Binlog
	Recovery Recovery
	Holds    Holds
	Console  Console

	Instances   Instances
	Policy      Policy
	Events      Events
	ErrantFiles ErrantFiles
	Router      Router

	Subscriptions Subscriptions
	Jobs          Jobs

	// Stopped closes when the channel no longer runs on this member.
	Stopped <-chan struct{}

	// routes is made at the first call under /channels/NAME.
	routing sync.Once
	routes  http.Handler
}

// Access identifies callers.
type Access interface {
	// RootToken is what this member presents to the others, or "" if the cluster has none.
	RootToken() string
	// Identify returns who has a secret. With an error, the caller has at most a name.
	Identify(secret string) (types.Caller, error)
	// Vouched returns the holder of a named token, for whom another member makes a call. It takes a types.Caller's Voucher.
	Vouched(ctx context.Context, voucher string) (types.Caller, error)
	// Current fails while this member may not know that a named token has been revoked.
	Current() error
}

// Channels reads and changes the cluster's channels. Its lists have only what types.CallerOf may see.
type Channels interface {
	// Find returns a channel's backends if this member serves it, and else the admin URLs of the members that may.
	Find(name string) (backends *Backends, elsewhere []string, err error)
	AccountsChannel(account string) string
	Channels(ctx context.Context) ([]types.Channel, error)
	Channel(ctx context.Context, name string) (types.Channel, error)
	AllUsers(ctx context.Context) ([]types.User, error)

	SetChannel(ctx context.Context, name string, req types.ChannelRequest) (types.Channel, error)          // leader
	RemoveChannel(ctx context.Context, name string, req types.RemoveChannelRequest) (types.Channel, error) // leader
}

// Tokens reads and changes the named tokens, as far as types.CallerOf may.
type Tokens interface {
	Tokens(ctx context.Context) ([]types.Token, error)
	RootTokens(ctx context.Context) ([]types.RootToken, error)
	Authority(ctx context.Context) (types.Authority, error)
	// CreateToken takes zero for a token that never expires.
	CreateToken(ctx context.Context, wanted types.Caller, expires time.Time) (types.Token, error) // leader
	RevokeToken(ctx context.Context, name string) error                                           // leader
}

// Audit is the audit trail: this member's to write to, and all members' to read.
type Audit interface {
	Record(types.AuditRecord)
	// Refuse records a refused credential, and returns how long its reply is to wait.
	Refuse(types.AuditRecord) (delay time.Duration, recorded bool)
	Audit(ctx context.Context, query types.AuditQuery) (types.Audit, error)
}

// Sessions lists and ends the connections to a channel's log, on all of its members.
type Sessions interface {
	Sessions(ctx context.Context) ([]types.Session, error)
	EndSession(ctx context.Context, id uint32) (types.Session, error)
}

// Node is this member's place in the cluster.
type Node interface {
	// Leader returns the leader's admin URL, or "" if none is known, and
	// whether the leader is this member.
	Leader() (adminURL string, local bool)
	// Ready returns nil, or an error that names the stage that is not ready.
	Ready() error
	// Sync waits until this member has applied what the leader has committed.
	Sync(ctx context.Context) error
}

// Members reads and changes the membership. Changes return the new members.
type Members interface {
	Cluster(ctx context.Context) ([]types.ClusterMember, error)
	Members(ctx context.Context) ([]types.Member, error)

	AddMember(ctx context.Context, req types.JoinRequest) ([]types.Member, error)   // leader
	UpdateMember(ctx context.Context, name, peerURL string) ([]types.Member, error) // leader
	RemoveMember(ctx context.Context, name string) ([]types.Member, error)          // leader
	ReplaceMember(ctx context.Context, name string) ([]types.Member, error)         // leader
	Join(ctx context.Context, req types.JoinRequest) (json.RawMessage, error)       // leader
	TransferLeader(ctx context.Context, name string) error                          // leader
}

// Syncer controls the reading of the source.
type Syncer interface {
	StartSyncer(ctx context.Context, req types.SyncerRequest) (types.SyncerStatus, error) // leader
	StopSyncer(ctx context.Context) (types.SyncerStatus, error)                           // leader
	// SyncerStatus is also called on other members when no leader answers.
	SyncerStatus(ctx context.Context) (types.SyncerStatus, error)
}

// Server controls this member's MySQL listener.
type Server interface {
	// StartServer (re)opens the listener. An empty addr keeps its address.
	StartServer(ctx context.Context, addr string) (types.ServerStatus, error)
	StopServer(ctx context.Context) (types.ServerStatus, error)
	ServerStatus(ctx context.Context) (types.ServerStatus, error)
}

// Users reads and changes the accounts of the MySQL port.
type Users interface {
	Users(ctx context.Context) ([]types.User, error)
	SetUser(ctx context.Context, name string, req types.UserRequest) (types.User, error) // leader
	DeleteUser(ctx context.Context, name string) error                                   // leader
}

// Failover replaces the source.
type Failover interface {
	// Failover returns when the candidate is the writable source. The end of
	// ctx means only that the caller has stopped waiting.
	Failover(ctx context.Context, req types.FailoverRequest) (types.FailoverStatus, error) // leader
	AbortFailover(ctx context.Context) (types.FailoverStatus, error)                       // leader
	// FailoverStatus is also called on other members when no leader answers.
	FailoverStatus(ctx context.Context) (types.FailoverStatus, error)
}

// Instances reads and changes the MySQL servers that the cluster looks after.
type Instances interface {
	// Instances is also called on other members when no leader answers.
	Instances(ctx context.Context) ([]types.Instance, error)
	SetInstance(ctx context.Context, name string, req types.InstanceRequest) (types.Instance, error)  // leader
	RemoveInstance(ctx context.Context, name string) error                                            // leader
	RejoinInstance(ctx context.Context, name string, req types.RejoinRequest) (types.Instance, error) // leader
	DeleteErrantFile(ctx context.Context, name, file string) error                                    // leader
}

// Policy reads and changes the failover policy.
type Policy interface {
	// Policy is also called on other members when no leader answers.
	Policy(ctx context.Context) (types.Policy, error)
	SetPolicy(ctx context.Context, req types.PolicyRequest) (types.Policy, error) // leader
}

// Events lists what the cluster has detected, decided and done.
type Events interface {
	// Events returns all that are kept, newest first, from this member's own state.
	Events(ctx context.Context) ([]types.Event, error)
}

// ErrantFiles serves the saved transactions of diverged instances, on any member.
type ErrantFiles interface {
	// ErrantFiles lists all, oldest first, also those of instances that were removed.
	ErrantFiles(ctx context.Context) ([]types.ErrantFile, error)
	// OpenErrantFile takes "" for the instance's latest file.
	OpenErrantFile(ctx context.Context, instance, file string) (name string, size int64, content io.ReadCloser, err error)
}

// Router controls this member's write port and read port, and answers load balancers by the same route.
type Router interface {
	Router(ctx context.Context) (types.Router, error)
	SetRouter(ctx context.Context, req types.RouterRequest) (types.Router, error)
	// Writable and Readable return nil, or why a load balancer should not use the instance.
	// The error is shown without a token, so it names no address. With preferReplicas the source
	// is readable only while no replica is.
	Writable(instance string) error
	Readable(instance string, preferReplicas bool) error
}

// Binlog lists and trims the stored history.
type Binlog interface {
	BinlogFiles(ctx context.Context, page types.FilePage) (iter.Seq[types.BinlogFile], error)
	Purge(ctx context.Context, req types.PurgeRequest) (types.PurgeResult, error)          // leader
	SetRetention(ctx context.Context, req types.RetentionRequest) (types.Retention, error) // leader
	// Retention is also called on other members when no leader answers.
	Retention(ctx context.Context) (types.Retention, error)
}

// Holds keeps history for jobs. It checks names and sets itself, as they also come over the MySQL port.
type Holds interface {
	// Holds is also called on other members when no leader answers.
	Holds(ctx context.Context) ([]types.Hold, error)
	SetHold(ctx context.Context, name string, req types.HoldRequest) error // leader
	DeleteHold(ctx context.Context, name string) error                     // leader
}

// Subscriptions is the pull API. It checks the fields of its requests itself.
type Subscriptions interface {
	// These two are also called on other members when no leader answers.
	Subscriptions(ctx context.Context) ([]types.Subscription, error)
	Subscription(ctx context.Context, name string) (types.Subscription, error)

	SetSubscription(ctx context.Context, name string, req types.SubscriptionRequest) (types.Subscription, error) // leader
	DeleteSubscription(ctx context.Context, name string) error                                                   // leader
	Ack(ctx context.Context, name string, req types.AckRequest) error                                            // leader
	Rollback(ctx context.Context, name string, req types.RollbackRequest) error                                  // leader
	// Get calls reply with a types.Batch as JSON.
	Get(ctx context.Context, name string, req types.GetRequest, reply func(size int64, batch io.Reader) error) error // leader
}

// Recovery finds and exports transactions, from this member's disk and the archive.
type Recovery interface {
	ArchivedFiles(ctx context.Context, page types.FilePage) (iter.Seq[types.BinlogFile], error)
	Locate(ctx context.Context, point types.Point) (types.Location, error)
	// PlanExport takes nil for an open end.
	PlanExport(ctx context.Context, from, before *types.Point) (types.Export, error)
	// OpenFile takes 0 for the file's own start or end.
	OpenFile(ctx context.Context, name string, from, to uint64) (size int64, write func(io.Writer) error, err error)
}

// Jobs manages the jobs that the cluster runs. It checks names and job files itself.
type Jobs interface {
	// These two are also called on other members when no leader answers.
	Jobs(ctx context.Context) ([]types.Job, error)
	Job(ctx context.Context, name string) (types.Job, error)

	SubmitJob(ctx context.Context, name string, file json.RawMessage) (types.Job, error) // leader
	PauseJob(ctx context.Context, name string) (types.Job, error)                        // leader
	ResumeJob(ctx context.Context, name string) (types.Job, error)                       // leader
	// ResyncJob gets all names in Tables.
	ResyncJob(ctx context.Context, name string, request types.ResyncRequest) (types.Resync, error) // leader
	DeleteJob(ctx context.Context, name string) (warning string, err error)                        // leader
}

// Console asks all members on behalf of the web console, which may call only the member that served it.
type Console interface {
	Overview(ctx context.Context) (types.Overview, error)
}
