package api

import (
	"encoding/json"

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
}

func requireJobFile(file *json.RawMessage) error {
	if *file == nil {
		return types.Invalid("the body must be the job file, as JSON")
	}
	return nil
}
