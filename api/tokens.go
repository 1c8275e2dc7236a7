package api

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"binraft/api/types"
	"binraft/internal/units"
)

func addTokenRoutes(r gin.IRoutes, leader *forwarder, tokens Tokens) {
	revoke := func(ctx context.Context, name string, _ noBody) error { return tokens.RevokeToken(ctx, name) }
	r.GET("/tokens", local(tokens.Tokens))
	r.POST("/tokens", route(func(c *gin.Context, req types.TokenRequest) (any, error) {
		expires, err := checkToken(&req, time.Now())
		if err != nil {
			return nil, err
		}
		c.Set(auditedChannelKey, req.Channel)
		return leader.do(c, sameRoute(c, req, func(ctx context.Context) (any, error) {
			return tokens.CreateToken(ctx, types.Caller{Name: req.Name, Role: req.Role, Channel: req.Channel}, expires)
		}))
	}))
	r.DELETE("/tokens/:name", checkPathName("token", types.CheckMemberName), onLeader(leader, noData(revoke)))
	r.GET("/root-token", local(tokens.RootTokens))
	r.GET("/authority", local(tokens.Authority))
	r.GET("/whoami", local(func(ctx context.Context) (types.Caller, error) { return types.CallerOf(ctx), nil }))
}

// checkToken returns when the token expires, or zero.
func checkToken(req *types.TokenRequest, now time.Time) (expires time.Time, err error) {
	req.Role = strings.ToLower(strings.TrimSpace(req.Role))
	if err := checkField("name", req.Name, types.CheckMemberName); err != nil {
		return expires, err
	} else if !slices.Contains(types.Roles(), req.Role) {
		return expires, types.Invalid(`field "role": want one of %s`, strings.Join(types.Roles(), ", "))
	} else if req.Channel != "" && types.CheckChannelName(req.Channel) != nil {
		return expires, checkField("channel", req.Channel, types.CheckChannelName)
	} else if req.Expires == "" {
		return expires, nil
	}
	if lifetime, notDuration := units.ParseDuration(req.Expires); notDuration == nil {
		expires = now.Add(time.Duration(lifetime))
	} else if expires, err = types.ParseTime(req.Expires); err != nil {
		return expires, types.Invalid(`field "expires": want a duration such as "90d", or a time with its zone such as "2027-01-31T08:00:00Z"`)
	}
	if !expires.After(now) {
		return expires, types.Invalid(`field "expires": that is not in the future; leave it out for a token that lasts`)
	}
	return expires, nil
}
