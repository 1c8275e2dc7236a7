package api

import (
	"slices"
	"strconv"

	"github.com/gin-gonic/gin"

	"binraft/api/types"
)

func addEventRoutes(r gin.IRoutes, events Events) {
	r.GET("/events", route(func(c *gin.Context, _ noBody) ([]types.Event, error) {
		after, limit, err := eventPage(c)
		if err != nil {
			return nil, err
		}
		list, err := events.Events(c.Request.Context())
		if seen := slices.IndexFunc(list, func(e types.Event) bool { return e.ID <= after }); seen >= 0 && after > 0 {
			list = list[:seen]
		}
		if limit > 0 && limit < len(list) {
			list = list[:limit]
		}
		return list, err
	}))
}

// eventPage returns 0 for a parameter that is not given.
func eventPage(c *gin.Context) (after uint64, limit int, err error) {
	given, err := parameters(c, "after", "limit")
	if err != nil {
		return 0, 0, err
	}
	if text, found := given["after"]; found {
		if after, err = strconv.ParseUint(text, 10, 64); err != nil {
			return 0, 0, types.Invalid("after: want the id of an event")
		}
	}
	limit, err = countParameter(c, "limit", "events")
	return after, limit, err
}
