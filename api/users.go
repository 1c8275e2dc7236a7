package api

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/gin-gonic/gin"

	"binraft/internal/admin"
)

func (h *handler) users(c *gin.Context, _ noBody) (any, error) {
	return h.opts.Users.Users(c.Request.Context())
}

func (h *handler) setUser(c *gin.Context, req admin.UserRequest) (any, error) {
	name, err := userName(c)
	if err != nil {
		return nil, err
	}
	return h.storeUser(c, name, req)
}

func (h *handler) storeUser(c *gin.Context, name string, req admin.UserRequest) (any, error) {
	if req.Password != nil {
		if err := checkPassword(*req.Password); err != nil {
			return nil, err
		}
	}
	if p := req.AuthPlugin; p != nil && *p != admin.AuthCachingSHA2 && *p != admin.AuthNative {
		return nil, admin.Invalid(`field "auth_plugin": want %s or %s`, admin.AuthCachingSHA2, admin.AuthNative)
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
	if err := admin.CheckUserName(name); err != nil {
		return "", admin.Invalid("the user's name: %v", err)
	}
	return name, nil
}
