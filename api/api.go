package api

import (
	"cmp"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/sirupsen/logrus"

	"binraft/api/types"
)

// handler holds what the routes share.
type handler struct {
	opts      Options
	transport *http.Transport // to the leader
}

// New returns the REST API of one member. The http.Server that runs it must
// have no write timeout, as POST /failover may take minutes.
func New(opts Options) http.Handler {
	opts.LeaderWait = cmp.Or(opts.LeaderWait, 5*time.Second)
	if opts.Logger == nil {
		opts.Logger = logrus.New()
	}
	h := &handler{opts: opts, transport: opts.Dialer.Transport(dialTimeout)}
	// A leader that is already dead must fail at the dial, where a retry
	// is safe, and not in the middle of a request on an old connection.
	h.transport.DisableKeepAlives = true

	gin.SetMode(gin.ReleaseMode)
	engine := gin.New()
	engine.HandleMethodNotAllowed = true
	engine.RedirectTrailingSlash = false
	engine.Use(h.logRequest, h.recoverPanic, h.refusePlain, h.refuseForeign)
	engine.NoRoute(h.requireToken, func(c *gin.Context) {
		fail(c, types.NotFound("no such route: %s %s", c.Request.Method, quote(c.Request.URL.Path)))
	})
	engine.NoMethod(h.requireToken, func(c *gin.Context) {
		fail(c, types.Errorf(http.StatusMethodNotAllowed, "this route takes %s, not %s",
			c.Writer.Header().Get("Allow"), c.Request.Method))
	})

	probe := []string{http.MethodGet, http.MethodHead}
	engine.Match(probe, "/healthz", func(c *gin.Context) { c.JSON(http.StatusOK, gin.H{"status": "ok"}) })
	engine.Match(probe, "/readyz", h.ready)
	addConsole(engine)
	h.addRoutes(engine.Group("/", h.requireToken))
	return engine
}

func (h *handler) addRoutes(r *gin.RouterGroup) {
	h.addMonitoringRoutes(r)
	r.GET("/cluster", route(h.cluster))
	r.GET("/overview", route(h.overview))
	r.GET("/members", route(h.members))
	r.POST("/members", route(h.addMember))
	r.PUT("/members", route(h.updateMember))
	r.DELETE("/members", route(h.removeMember))
	r.POST("/members/replace", route(h.replaceMember))
	r.POST("/members/join", route(h.join))
	r.POST("/leader", route(h.transferLeader))

	r.PUT("/binlog/syncer/start", route(h.startSyncer))
	r.PUT("/binlog/syncer/stop", route(h.stopSyncer))
	r.GET("/binlog/syncer/status", route(h.syncerStatus))
	r.POST("/failover", route(h.failover))
	r.GET("/failover", route(h.failoverStatus))
	r.DELETE("/failover", route(h.abortFailover))

	r.PUT("/binlog/server/start", route(h.startServer))
	r.PUT("/binlog/server/stop", route(h.stopServer))
	r.GET("/binlog/server/status", route(h.serverStatus))
	r.GET("/users", route(h.users))
	r.PUT("/users/*name", route(h.setUser))
	r.DELETE("/users/*name", route(h.deleteUser))

	r.GET("/binlog/files", h.binlogFiles)
	r.GET("/binlog/files/:name", refuseReadOnly, h.download)
	r.GET("/binlog/archive", h.archivedFiles)
	r.GET("/binlog/locate", route(h.locate))
	r.GET("/binlog/export", route(h.planExport))
	r.POST("/binlog/purge", route(h.purge))
	r.GET("/binlog/retention", route(h.retention))
	r.PUT("/binlog/retention", route(h.setRetention))
	r.GET("/binlog/holds", route(h.holds))
	r.PUT("/binlog/holds/*name", frequent, route(h.setHold))
	r.DELETE("/binlog/holds/*name", route(h.deleteHold))

	r.GET("/jobs", route(h.jobs))
	r.GET("/jobs/:name", route(h.job))
	r.PUT("/jobs/:name", route(h.submitJob))
	r.DELETE("/jobs/:name", route(h.deleteJob))
	r.POST("/jobs/:name/pause", route(h.pauseJob))
	r.POST("/jobs/:name/resume", route(h.resumeJob))

	r.GET("/subscriptions", route(h.subscriptions))
	named := r.Group("/subscriptions/:name", checkSubscriptionName)
	named.GET("", route(h.subscription))
	named.PUT("", route(h.setSubscription))
	named.DELETE("", route(h.deleteSubscription))
	named.POST("/get", frequent, h.getBatch)
	named.POST("/ack", frequent, route(h.ackBatch))
	named.POST("/rollback", frequent, route(h.rollBack))
}

// noBody is the body of a route that takes no fields.
type noBody struct{}

// route decodes a request's body for serve, and wraps what serve returns.
func route[Body any](serve func(*gin.Context, Body) (any, error)) gin.HandlerFunc {
	return func(c *gin.Context) {
		var body Body
		if !isRead(c.Request.Method) {
			if err := readBody(c, &body); err != nil {
				fail(c, err)
				return
			}
		}
		data, err := serve(c, body)
		if err != nil {
			fail(c, err)
			return
		}
		succeed(c, data)
	}
}

func isRead(method string) bool { return method == http.MethodGet || method == http.MethodHead }

func (h *handler) ready(c *gin.Context) {
	if err := h.opts.Node.Ready(); err != nil {
		c.JSON(http.StatusServiceUnavailable, gin.H{"status": "not ready", "message": err.Error()})
		return
	}
	c.JSON(http.StatusOK, gin.H{"status": "ready"})
}
