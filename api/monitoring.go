package api

import (
	_ "embed"
	"net/http"
	"net/http/pprof"

	"github.com/gin-gonic/gin"
)

//go:embed openapi.yaml
var openAPI string

// addHealthProbe and addReadyProbe add routes for load balancers, which need no token.
func addHealthProbe(r gin.IRoutes) {
	r.Match([]string{http.MethodGet, http.MethodHead}, "/healthz", func(c *gin.Context) { c.JSON(http.StatusOK, gin.H{"status": "ok"}) })
}

func addReadyProbe(r gin.IRoutes, node Node) {
	r.Match([]string{http.MethodGet, http.MethodHead}, "/readyz", func(c *gin.Context) {
		if err := node.Ready(); err != nil {
			c.JSON(http.StatusServiceUnavailable, gin.H{"status": "not ready", "message": err.Error()})
			return
		}
		c.JSON(http.StatusOK, gin.H{"status": "ready"})
	})
}

func addMonitoringRoutes(r gin.IRoutes, metrics http.Handler) {
	r.GET("/metrics", gin.WrapH(metrics))
	r.GET("/debug/pprof/*name", profile)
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
