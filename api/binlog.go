package api

import (
	"context"

	"github.com/gin-gonic/gin"

	"binraft/api/types"
)

func addBinlogRoutes(r gin.IRoutes, leader *forwarder, binlog Binlog) {
	r.GET("/binlog/files", listFiles(binlog.BinlogFiles))
	r.POST("/binlog/purge", onLeader(leader, bodyOnly(binlog.Purge), checkPurge))
	r.GET("/binlog/retention", onLeader(leader, noArgs(binlog.Retention)))
	r.PUT("/binlog/retention", onLeader(leader, bodyOnly(binlog.SetRetention), checkRetention))
}

func checkPurge(req *types.PurgeRequest) error {
	if (req.To == "") == req.Before.IsZero() {
		return types.Invalid(`give exactly one of the fields "to" (a binlog file) and "before" (a time)`)
	}
	return nil
}

func checkRetention(req *types.RetentionRequest) error {
	if *req == (types.RetentionRequest{}) {
		return types.Invalid(`give at least one of the fields "retain_size", "retain_age" and "hard_cap"`)
	}
	return nil
}

func addHoldRoutes(r gin.IRoutes, leader *forwarder, holds Holds) {
	remove := func(ctx context.Context, name string, _ noBody) error { return holds.DeleteHold(ctx, name) }
	r.GET("/binlog/holds", onLeader(leader, noArgs(holds.Holds)))
	r.PUT("/binlog/holds/*name", frequent, logUnlessRoutine, onLeader(leader, noData(holds.SetHold), checkHold))
	r.DELETE("/binlog/holds/*name", onLeader(leader, noData(remove)))
}

func checkHold(req *types.HoldRequest) error {
	if req.GTIDSet == nil {
		return types.Invalid(`give the field "gtid_set": the transactions that are no longer needed`)
	}
	return nil
}
