package api

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/gin-gonic/gin"

	"binraft/api/types"
)

// getBatch streams its reply, from the subscription's process or from the leader, as a batch can have tens of megabytes.
func (h *handler) getBatch(c *gin.Context) {
	const head, tail = `{"message":"` + types.Success + `","data":`, "}"
	var req types.GetRequest
	if err := readBody(c, &req); err != nil {
		fail(c, err)
		return
	}
	began := false
	relay := func(size int64, reply io.Reader) error {
		began = true
		c.Header("Content-Type", "application/json; charset=utf-8")
		if size >= 0 {
			c.Header("Content-Length", strconv.FormatInt(size, 10))
		}
		c.Status(http.StatusOK)
		_, err := io.Copy(c.Writer, reply)
		return err
	}
	call := sameRoute(c, req, func(ctx context.Context) (any, error) {
		return nil, h.opts.Subscriptions.Get(ctx, c.Param("name"), req, func(size int64, batch io.Reader) error {
			return relay(int64(len(head))+size+int64(len(tail)), io.MultiReader(strings.NewReader(head), batch, strings.NewReader(tail)))
		})
	})
	call.relay = relay
	if _, err := h.onLeader(c, call); err != nil && began {
		// The reply falls short of its length, which is an error to the consumer.
		c.Errors = append(c.Errors, &gin.Error{Err: err})
	} else if err != nil {
		fail(c, err)
	}
}
