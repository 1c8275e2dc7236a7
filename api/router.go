package api

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"

	"binraft/api/types"
	"binraft/internal/address"
)

// addRouterRoutes adds the routes of this member's write port and read port.
func addRouterRoutes(r gin.IRoutes, router Router, hasToken bool) {
	r.GET("/router", local(router.Router))
	r.PUT("/router", route(func(c *gin.Context, req types.RouterRequest) (any, error) {
		if err := checkRouter(&req, hasToken); err != nil {
			return nil, err
		}
		return router.SetRouter(c.Request.Context(), req)
	}))
}

func checkRouter(req *types.RouterRequest, hasToken bool) error {
	write, read := req.WriteAddr, req.ReadAddr
	if write == nil && read == nil {
		return types.Invalid(`give the field "write_addr" or "read_addr": HOST:PORT, or "" to close the port`)
	}
	if err := cmp.Or(checkRouterAddr("write_addr", write, hasToken), checkRouterAddr("read_addr", read, hasToken)); err != nil {
		return err
	}
	if write != nil && read != nil && *write == *read && *write != "" && !strings.HasSuffix(*write, ":0") {
		return types.Invalid(`fields "write_addr" and "read_addr" are the same: give each port its own address`)
	}
	return nil
}

func checkRouterAddr(field string, addr *string, hasToken bool) error {
	if addr == nil || *addr == "" {
		return nil
	}
	if err := canonicalize(field, addr, address.CanonicalListenAddr); err != nil {
		return err
	}
	if !hasToken && !address.IsLoopback(*addr) {
		return types.Invalid("field %q: a member without --token listens on loopback only", field)
	}
	return nil
}

// addInstanceProbes adds the routes by which a load balancer picks an instance. Unless told
// otherwise, HAProxy asks with OPTIONS, in plain HTTP/1.0 and without a Host header.
func addInstanceProbes(r gin.IRoutes, router Router) {
	methods := []string{http.MethodGet, http.MethodHead, http.MethodOptions}
	r.Match(methods, "/instances/:name/writable", func(c *gin.Context) {
		answerProbe(c, "writable", router.Writable)
	})
	r.Match(methods, "/instances/:name/readable", func(c *gin.Context) {
		prefer, given := c.GetQuery("prefer")
		if given && prefer != "replicas" {
			fail(c, types.Invalid("prefer: want replicas, or leave the parameter out"))
			return
		}
		answerProbe(c, "readable", func(name string) error { return router.Readable(name, given) })
	})
}

func answerProbe(c *gin.Context, status string, probe func(instance string) error) {
	err := checkField("name", pathName(c), types.CheckMemberName)
	if err == nil {
		err = probe(pathName(c))
	}
	c.Header("Cache-Control", "no-store")
	if err != nil {
		c.JSON(http.StatusServiceUnavailable, gin.H{"status": "not " + status, "message": err.Error()})
		return
	}
	c.JSON(http.StatusOK, gin.H{"status": status})
}
