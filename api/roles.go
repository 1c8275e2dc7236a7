package api

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"binraft/api/types"
)

// scope is which tokens that are limited to a channel may use a route.
type scope int

const (
	ownChannel scope = iota // those of the route's channel
	anyChannel              // all, as the route shows and changes only what is the caller's
	noChannel               // none, as the route concerns the cluster or a whole member
)

// rule is who may use a route.
type rule struct {
	role  string
	scope scope
	// download tells a read that gives rows, which the audit trail records.
	download bool
}

// ruleOf takes a route's pattern. Unless it is named here, a read needs a viewer and a change an operator, of the route's channel.
func ruleOf(method, route string) rule {
	read := isRead(method)
	usual := map[bool]string{true: types.RoleViewer, false: types.RoleOperator}[read]
	switch route {
	case "/binlog/files/:name", "/instances/:name/errant":
		return rule{role: types.RoleOperator, download: true}
	case "/subscriptions/:name/get", "/subscriptions/:name/ack", "/subscriptions/:name/rollback":
		return rule{role: types.RoleConsumer}
	case "/metrics", "/openapi.yaml", "/authority", "/whoami", "/users", "/users/*name":
		return rule{role: usual, scope: anyChannel}
	case "/tokens", "/tokens/:name", "/audit":
		return rule{role: types.RoleAdmin, scope: anyChannel}
	case "/binlog/server/start", "/binlog/server/stop":
		return rule{role: usual, scope: noChannel}
	case "/channels", "/channels/:name", "/members":
		if read {
			return rule{role: usual, scope: anyChannel}
		}
		fallthrough
	case "/members/join", "/members/replace", "/root-token", "/debug/pprof/*name":
		return rule{role: types.RoleAdmin, scope: noChannel}
	}
	return rule{role: usual}
}

// authorize follows identify.
func (g guard) authorize(c *gin.Context) {
	caller, rule := types.CallerOf(c.Request.Context()), ruleOf(c.Request.Method, c.FullPath())
	var err error
	switch {
	case caller.Name == types.ReadCaller && !caller.Has(rule.role):
		err = forbidden("the read-only token does not allow this: use the cluster's --token")
	case !caller.Has(rule.role):
		err = forbidden("the token %q has the role %s, and this needs %s", caller.Name, caller.Role, rule.role)
	case rule.scope == noChannel && caller.Channel != "":
		err = forbidden("the token %q is for the channel %s, and this concerns all channels", caller.Name, caller.Channel)
	case !caller.Reaches(g.channel) && (rule.scope == ownChannel || g.channel != types.DefaultChannel):
		err = otherChannel(caller)
	case rule.role != types.RoleViewer && caller.Name != types.RootCaller && g.access.Current() != nil:
		fail(c, types.Unavailable("this member cannot tell whether the token has been revoked: %v", g.access.Current()))
	case rule.download:
		g.audit.Record(g.auditRecord(c, types.AuditDownload, c.Request.Method+" "+c.Request.URL.RequestURI()))
	}
	if err != nil {
		g.refuse(c, err)
		fail(c, err)
	}
}

func forbidden(format string, args ...any) error {
	return types.Errorf(http.StatusForbidden, format, args...)
}

// otherChannel does not tell whether the channel that was asked for exists.
func otherChannel(caller types.Caller) error {
	return forbidden("the token %[1]q is for the channel %[2]s alone: pass --channel %[2]s, or call the routes under /channels/%[2]s", caller.Name, caller.Channel)
}
