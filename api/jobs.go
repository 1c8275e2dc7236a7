package api

import (
	"encoding/json"
	"slices"

	"github.com/gin-gonic/gin"

	"binraft/api/types"
)

func addJobRoutes(r gin.IRoutes, leader *forwarder, jobs Jobs) {
	r.GET("/jobs", onLeader(leader, noArgs(jobs.Jobs)))
	r.GET("/jobs/:name", onLeader(leader, nameOnly(jobs.Job)))
	r.PUT("/jobs/:name", onLeader(leader, jobs.SubmitJob, requireJobFile))
	r.DELETE("/jobs/:name", onLeader(leader, nameOnly(jobs.DeleteJob)))
	r.POST("/jobs/:name/pause", onLeader(leader, nameOnly(jobs.PauseJob)))
	r.POST("/jobs/:name/resume", onLeader(leader, nameOnly(jobs.ResumeJob)))
	r.POST("/jobs/:name/resync", onLeader(leader, jobs.ResyncJob, checkResync))
}

func requireJobFile(file *json.RawMessage) error {
	if *file == nil {
		return types.Invalid("the body must be the job file, as JSON")
	}
	return nil
}

// checkResync moves the short form's name to Tables.
func checkResync(request *types.ResyncRequest) error {
	const mostNames, longestName = 1000, 600
	if request.Table != "" {
		request.Tables, request.Table = append(request.Tables, request.Table), ""
	}
	switch {
	case len(request.Tables) == 0:
		return types.Invalid(`field "tables" is required: name the tables to copy again, as in {"tables": ["shop.orders"]}`)
	case len(request.Tables) > mostNames:
		return types.Invalid(`field "tables" takes up to %d names: use patterns`, mostNames)
	case slices.ContainsFunc(request.Tables, func(name string) bool { return name == "" || len(name) > longestName }):
		return types.Invalid(`field "tables": want names such as shop.orders, or patterns such as shop.log_*`)
	}
	return nil
}
