package api

import (
	"context"
	_ "embed"
	"net/http"
	"net/http/pprof"

	"github.com/gin-gonic/gin"

	"binraft/api/types"
)

//go:embed openapi.yaml
var openAPI string

// addProbes adds the routes for load balancers, which need no token.
func addProbes(r gin.IRoutes, node Node) {
	methods := []string{http.MethodGet, http.MethodHead}
	r.Match(methods, "/healthz", func(c *gin.Context) { c.JSON(http.StatusOK, gin.H{"status": "ok"}) })
	r.Match(methods, "/readyz", func(c *gin.Context) {
		if err := node.Ready(); err != nil {
			c.JSON(http.StatusServiceUnavailable, gin.H{"status": "not ready", "message": err.Error()})
			return
		}
		c.JSON(http.StatusOK, gin.H{"status": "ready"})
	})
}

func addMonitoringRoutes(r gin.IRoutes, metrics http.Handler, console Console) {
	r.GET("/metrics", gin.WrapH(metrics))
	r.GET("/overview", local(func(ctx context.Context) (types.Overview, error) {
		overview, err := console.Overview(ctx)
		overview.ReadOnly = isReadOnly(ctx)
		return overview, err
	}))
	r.GET("/debug/pprof/*name", refuseReadOnly, profile)
	r.GET("/openapi.yaml", func(c *gin.Context) { c.Data(http.StatusOK, "application/yaml", []byte(openAPI)) })
}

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
