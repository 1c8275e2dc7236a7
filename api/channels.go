package api

import (
	"cmp"
	"strconv"

	"github.com/gin-gonic/gin"

	"binraft/api/types"
)

func addChannelRoutes(r gin.IRouter, leader *forwarder, channels Channels) {
	r.GET("/channels", local(channels.Channels))
	named := r.Group("/channels/:name", checkPathName("channel", types.CheckChannelName), func(c *gin.Context) {
		c.Set(auditedChannelKey, pathName(c))
		if caller := types.CallerOf(c.Request.Context()); !c.IsAborted() && !caller.Reaches(pathName(c)) {
			fail(c, otherChannel(caller))
		}
	})
	named.GET("", route(func(c *gin.Context, _ noBody) (types.Channel, error) {
		return channels.Channel(c.Request.Context(), pathName(c))
	}))
	named.PUT("", onLeader(leader, channels.SetChannel, checkChannel))
	named.DELETE("", onLeader(leader, channels.RemoveChannel))
}

func checkChannel(req *types.ChannelRequest) error {
	if req.OnlyIf != "" && req.OnlyIf != types.IfNew && req.OnlyIf != types.IfExists {
		return types.Invalid(`field "only_if": want %s or %s`, types.IfNew, types.IfExists)
	}
	for _, name := range *cmp.Or(req.Members, new([]string)) {
		if err := types.CheckMemberName(name); err != nil {
			return types.Invalid(`field "members": %v`, err)
		}
	}
	return nil
}

func addSessionRoutes(r gin.IRoutes, sessions Sessions) {
	r.GET("/sessions", local(sessions.Sessions))
	r.DELETE("/sessions/:name", route(func(c *gin.Context, _ noBody) (types.Session, error) {
		id, err := strconv.ParseUint(pathName(c), 10, 32)
		if err != nil || id == 0 {
			return types.Session{}, types.Invalid("want the id of a session, as GET /sessions lists them")
		}
		return sessions.EndSession(c.Request.Context(), uint32(id))
	}))
}
