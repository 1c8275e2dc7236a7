package api

import (
	"net/http"
	"net/http/pprof"

	"github.com/gin-gonic/gin"

	"binraft/api/types"
)

// NewMetricsPort returns the handler of a port that has only /metrics. It is guarded as the REST API is.
func NewMetricsPort(opts Options) http.Handler {
	h := &handler{opts: opts}
	gin.SetMode(gin.ReleaseMode)
	engine := gin.New()
	engine.Use(h.recoverPanic, h.refusePlain, h.refuseForeign, h.requireToken)
	engine.NoRoute(func(c *gin.Context) { fail(c, types.NotFound("this port serves only GET /metrics")) })
	engine.GET("/metrics", h.metrics)
	return engine
}

func (h *handler) addMonitoringRoutes(r *gin.RouterGroup) {
	r.GET("/metrics", h.metrics)
	r.GET("/debug/pprof/*name", refuseReadOnly, profile)
	r.GET("/openapi.yaml", serveOpenAPI)
}

func (h *handler) metrics(c *gin.Context) { h.opts.Metrics.ServeHTTP(c.Writer, c.Request) }

// profile leaves out pprof's cmdline, which may hold the token.
func profile(c *gin.Context) {
	switch c.Param("name") {
	case "/profile":
		pprof.Profile(c.Writer, c.Request)
	case "/trace":
		pprof.Trace(c.Writer, c.Request)
	default:
		pprof.Index(c.Writer, c.Request)
	}
}
