// Package api serves binraft's REST interface. Any member takes any call: what needs the leader is
// forwarded to it. Each resource has a file, whose routes are given only the backend that they need.
//
// Requests reach the backends validated, with URLs in canonical form. A backend refuses with a
// *types.Error. A method marked "leader" returns types.ErrNotLeader only if it has done nothing,
// as the call is then sent again.
package api

import (
	"net/http"

	"github.com/gin-gonic/gin"
	"github.com/sirupsen/logrus"

	"binraft/api/types"
)

// New returns the REST API of one member. The http.Server that runs it must
// have no write timeout, as POST /failover may take minutes.
func New(opts Options) http.Handler {
	if opts.Logger == nil {
		opts.Logger = logrus.New()
	}
	channels := newDispatcher(opts)
	engine := newEngine()
	engine.Any("/channels/:name/*rest", channels.serve)
	r, leader := addChannel(engine, opts, opts.Backends, newGuard(opts, types.DefaultChannel))
	addHealthProbe(engine)
	addConsole(engine)
	addMonitoringRoutes(r, opts.Metrics)
	addMemberRoutes(r, leader, opts.Members)
	addChannelRoutes(r, leader, opts.Channels)
	addTokenRoutes(r, leader, opts.Tokens)
	addAuditRoutes(r, opts.Audit)
	addAllUsersRoutes(r, leader, opts.Users, channels)
	return engine
}

// newChannelEngine returns the routes under /channels/NAME, without that prefix.
func newChannelEngine(opts Options, backends *Backends, name string) http.Handler {
	engine := newEngine()
	r, leader := addChannel(engine, opts, backends, newPrefixedGuard(opts, name))
	addUserRoutes(r, leader, backends.Users)
	return engine
}

// addChannel adds the guards, and the routes that concern one source. It returns where to add further guarded ones.
func addChannel(engine *gin.Engine, opts Options, b *Backends, guard guard) (gin.IRouter, *forwarder) {
	leader, hasToken := newForwarder(opts, b.Node, guard.channel), opts.Access.RootToken() != ""
	// Middleware applies to the routes added after it, so these are neither logged nor guarded.
	addInstanceProbes(engine.Group("/", recoverPanics(opts.Logger)), b.Router)
	engine.Use(guard.before(opts.Logger)...)
	engine.HandleMethodNotAllowed = true
	engine.RedirectTrailingSlash = false
	engine.NoRoute(guard.identify, guard.confine, func(c *gin.Context) {
		fail(c, types.NotFound("no such route: %s %s", c.Request.Method, quote(leader.prefix+c.Request.URL.Path)))
	})
	engine.NoMethod(guard.identify, guard.confine, func(c *gin.Context) {
		fail(c, types.Errorf(http.StatusMethodNotAllowed, "this route takes %s, not %s",
			c.Writer.Header().Get("Allow"), c.Request.Method))
	})
	addReadyProbe(engine, b.Node)

	r := engine.Group("/", guard.identify, guard.confine, guard.authorize)
	addOverviewRoutes(r, leader, b.Members, b.Console)
	addSyncerRoutes(r, leader, b.Syncer)
	addFailoverRoutes(r, leader, b.Failover)
	addInstanceRoutes(r, leader, b.Instances)
	addPolicyRoutes(r, leader, b.Policy)
	addErrantFileRoutes(r, b.ErrantFiles, guard.recordDownload, opts.Logger)
	addEventRoutes(r, b.Events)
	addRouterRoutes(r, b.Router, hasToken)
	addServerRoutes(r, leader, b.Server, b.Users, hasToken)
	addSessionRoutes(r, b.Sessions)
	addBinlogRoutes(r, leader, b.Binlog)
	addHoldRoutes(r, leader, b.Holds)
	addRecoveryRoutes(r, b.Recovery, guard.recordDownload, opts.Logger)
	addJobRoutes(r, leader, b.Jobs)
	addSubscriptionRoutes(r, leader, b.Subscriptions)
	return r, leader
}

// NewMetricsPort returns the handler of a port that has only /metrics. It is guarded as the REST API is.
func NewMetricsPort(opts Options) http.Handler {
	guard := newGuard(opts, "")
	engine := newEngine(recoverPanics(opts.Logger), guard.refusePlain, guard.refuseOtherSites, guard.identify)
	engine.NoRoute(func(c *gin.Context) { fail(c, types.NotFound("this port serves only GET /metrics")) })
	engine.GET("/metrics", gin.WrapH(opts.Metrics))
	return engine
}

func newEngine(middleware ...gin.HandlerFunc) *gin.Engine {
	gin.SetMode(gin.ReleaseMode)
	engine := gin.New()
	engine.Use(middleware...)
	return engine
}
