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
}

// ruleOf takes a route's pattern. Unless it is named here, a read needs a viewer and a change an operator, of the route's channel.
func ruleOf(method, route string) rule {
	read := isRead(method)
	usual := map[bool]string{true: types.RoleViewer, false: types.RoleOperator}[read]
	switch route {
	case "/binlog/files/:name", "/instances/:name/errant":
		return rule{role: types.RoleOperator} // they give rows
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

// rule is that of c's route. Under /channels/NAME, no route is for the tokens of other channels.
func (g guard) rule(c *gin.Context) rule {
	rule := ruleOf(c.Request.Method, c.FullPath())
	if g.prefixed && rule.scope == anyChannel {
		rule.scope = ownChannel
	}
	return rule
}

// confine follows identify. It gives another channel's token one answer for all paths under /channels/NAME, also unknown ones.
func (g guard) confine(c *gin.Context) {
	if caller := types.CallerOf(c.Request.Context()); g.prefixed && !caller.Reaches(g.channel) {
		fail(c, otherChannel(caller))
	}
}

// authorize follows confine.
func (g guard) authorize(c *gin.Context) {
	switch caller, rule := types.CallerOf(c.Request.Context()), g.rule(c); {
	case rule.scope == ownChannel && !caller.Reaches(g.channel):
		fail(c, otherChannel(caller))
	case caller.Name == types.ReadCaller && !caller.Has(rule.role):
		fail(c, forbidden("the read-only token does not allow this: use the cluster's --token"))
	case !caller.Has(rule.role):
		fail(c, forbidden("the token %q has the role %s, and this needs %s", caller.Name, caller.Role, rule.role))
	case rule.scope == noChannel && caller.Channel != "":
		fail(c, forbidden("the token %q is for the channel %s, and this concerns all channels", caller.Name, caller.Channel))
	case rule.role != types.RoleViewer && caller.Name != types.RootCaller:
		if err := g.access.Current(); err != nil {
			fail(c, types.Unavailable("this member cannot tell whether the token has been revoked: %v", err))
		}
	}
}

func forbidden(format string, args ...any) error {
	return types.Errorf(http.StatusForbidden, format, args...)
}

// otherChannel does not tell whether the channel that was asked for exists.
func otherChannel(caller types.Caller) error {
	return forbidden("the token %[1]q is for the channel %[2]s alone: pass --channel %[2]s, or call the routes under /channels/%[2]s", caller.Name, caller.Channel)
}
