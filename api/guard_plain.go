package api

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"binraft/api/types"
	"binraft/internal/address"
)

// refusePlain turns away plain HTTP from the network, so that no client gets used to sending the token in clear.
func (h *handler) refusePlain(c *gin.Context) {
	switch r := c.Request; {
	case !h.opts.RequireTLS || r.TLS != nil || address.IsLoopback(r.RemoteAddr):
	case r.URL.Path == "/healthz" || r.URL.Path == "/readyz": // they take no token
	case h.opts.Upgrading() && Bears(r, h.opts.Token) && (r.Header.Get(forwardedHeader) != "" || r.Header.Get(types.RoutineHeader) != ""):
		// A member that is not upgraded yet passes a call on.
	default:
		fail(c, types.Errorf(http.StatusForbidden, "plain HTTP is served only on loopback: write https, and trust the certificate "+
			"that `binraft authority` prints; upgrade an older binraft; or start the member with --allow-plain-http"))
	}
}
