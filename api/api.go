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
	guard, leader := newGuard(opts), newForwarder(opts)
	engine := newEngine()
	// Middleware applies to the routes added after it, so these are neither logged nor guarded.
	addInstanceProbes(engine.Group("/", recoverPanics(opts.Logger)), opts.Router)
	engine.Use(logRequests(opts.Logger), recoverPanics(opts.Logger), guard.refusePlain, guard.refuseOtherSites)
	engine.HandleMethodNotAllowed = true
	engine.RedirectTrailingSlash = false
	engine.NoRoute(guard.requireToken, func(c *gin.Context) {
		fail(c, types.NotFound("no such route: %s %s", c.Request.Method, quote(c.Request.URL.Path)))
	})
	engine.NoMethod(guard.requireToken, func(c *gin.Context) {
		fail(c, types.Errorf(http.StatusMethodNotAllowed, "this route takes %s, not %s",
			c.Writer.Header().Get("Allow"), c.Request.Method))
	})
	addProbes(engine, opts.Node)
	addConsole(engine)

	r := engine.Group("/", guard.requireToken)
	addMonitoringRoutes(r, opts.Metrics, opts.Console)
	addMemberRoutes(r, leader, opts.Members)
	addSyncerRoutes(r, leader, opts.Syncer)
	addFailoverRoutes(r, leader, opts.Failover)
	addInstanceRoutes(r, leader, opts.Instances)
	addPolicyRoutes(r, leader, opts.Policy)
	addErrantFileRoutes(r, opts.ErrantFiles, opts.Logger)
	addEventRoutes(r, opts.Events)
	addRouterRoutes(r, opts.Router, opts.Token != "")
	addUserRoutes(r, leader, opts.Users)
	addServerRoutes(r, leader, opts.Server, opts.Users, opts.Token != "")
	addBinlogRoutes(r, leader, opts.Binlog)
	addHoldRoutes(r, leader, opts.Holds)
	addRecoveryRoutes(r, opts.Recovery, opts.Logger)
	addJobRoutes(r, leader, opts.Jobs)
	addSubscriptionRoutes(r, leader, opts.Subscriptions)
	return engine
}

// NewMetricsPort returns the handler of a port that has only /metrics. It is guarded as the REST API is.
func NewMetricsPort(opts Options) http.Handler {
	guard := newGuard(opts)
	engine := newEngine(recoverPanics(opts.Logger), guard.refusePlain, guard.refuseOtherSites, guard.requireToken)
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
