package api

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/gin-gonic/gin"

	"binraft/api/types"
)

func (h *handler) users(c *gin.Context, _ noBody) (any, error) {
	return h.opts.Users.Users(c.Request.Context())
}

func (h *handler) setUser(c *gin.Context, req types.UserRequest) (any, error) {
	name, err := userName(c)
	if err != nil {
		return nil, err
	}
	return h.storeUser(c, name, req)
}

func (h *handler) storeUser(c *gin.Context, name string, req types.UserRequest) (any, error) {
	if req.Password != nil {
		if err := checkPassword(*req.Password); err != nil {
			return nil, err
		}
	}
	if p := req.AuthPlugin; p != nil && *p != types.AuthCachingSHA2 && *p != types.AuthNative {
		return nil, types.Invalid(`field "auth_plugin": want %s or %s`, types.AuthCachingSHA2, types.AuthNative)
	}
	return h.onLeader(c, leaderCall{
		run:    func(ctx context.Context) (any, error) { return h.opts.Users.SetUser(ctx, name, req) },
		method: http.MethodPut,
		path:   "/users/" + url.PathEscape(name),
		body:   req,
	})
}

func (h *handler) deleteUser(c *gin.Context, req noBody) (any, error) {
	name, err := userName(c)
	if err != nil {
		return nil, err
	}
	return h.change(c, req, func(ctx context.Context) (any, error) { return "", h.opts.Users.DeleteUser(ctx, name) })
}

func userName(c *gin.Context) (string, error) {
	name := strings.TrimPrefix(c.Param("name"), "/")
	if err := types.CheckUserName(name); err != nil {
		return "", types.Invalid("the user's name: %v", err)
	}
	return name, nil
}
