package api

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"binraft/api/types"
	"binraft/internal/address"
	"binraft/internal/units"
)

// failoverBody tells a candidate that is left out, which asks for the best instance, from an empty one, as a script's unset variable gives.
type failoverBody struct {
	types.FailoverRequest
	MySQLAddr *string `json:"mysql_addr,omitempty"`
	Instance  *string `json:"instance,omitempty"`
}

func addFailoverRoutes(r gin.IRoutes, leader *forwarder, failover Failover) {
	start := func(ctx context.Context, body failoverBody) (types.FailoverStatus, error) {
		return failover.Failover(ctx, body.FailoverRequest)
	}
	r.POST("/failover", noTimeout, onLeader(leader, bodyOnly(start), checkFailover))
	r.GET("/failover", onLeader(leader, noArgs(failover.FailoverStatus)))
	r.DELETE("/failover", onLeader(leader, noArgs(failover.AbortFailover)))
}

func checkFailover(body *failoverBody) error {
	req := &body.FailoverRequest
	types.Override(&req.MySQLAddr, body.MySQLAddr)
	types.Override(&req.Instance, body.Instance)
	if (body.MySQLAddr != nil || body.Instance != nil) && req.MySQLAddr+req.Instance == "" {
		return types.Invalid(`the field "mysql_addr" or "instance" is empty: name the candidate, or leave both out for the best instance`)
	}
	if req.Instance != "" {
		if req.MySQLAddr != "" {
			return types.Invalid(`give the field "mysql_addr" or "instance", not both`)
		}
		if err := checkField("instance", req.Instance, types.CheckMemberName); err != nil {
			return err
		}
	}
	err := cmp.Or(
		canonicalizeOptional("mysql_addr", &req.MySQLAddr, address.CanonicalAddr),
		checkLogin("mysql_user", &req.MySQLUser),
		checkLogin("admin_user", &req.AdminUser),
		checkTLS(req.TLS),
	)
	if err == nil && req.AdminUser == "" && req.AdminPassword != "" {
		return types.Invalid(`field "admin_user" is required with "admin_password"`)
	}
	return err
}

// policyBody also takes the fields that only a reply has, and ignores them, so that a script can send back what it read.
type policyBody struct {
	types.PolicyRequest
	Ready       bool   `json:"ready,omitempty"`
	ReadyReason string `json:"ready_reason,omitempty"`
}

func addPolicyRoutes(r gin.IRoutes, leader *forwarder, policy Policy) {
	set := func(ctx context.Context, body policyBody) (types.Policy, error) {
		return policy.SetPolicy(ctx, body.PolicyRequest)
	}
	r.GET("/failover/policy", onLeader(leader, noArgs(policy.Policy)))
	r.PUT("/failover/policy", onLeader(leader, bodyOnly(set), checkPolicy))
}

func checkPolicy(body *policyBody) error {
	req := &body.PolicyRequest
	if *req == (types.PolicyRequest{}) {
		return types.Invalid(`give at least one of the fields "auto", "admin_user", "admin_password", "detect_after", "cooldown", "rebuild" and "max_lag"`)
	}
	if req.Rebuild != nil {
		*req.Rebuild = strings.ToLower(strings.TrimSpace(*req.Rebuild))
		if *req.Rebuild != types.RebuildNever && *req.Rebuild != types.RebuildClone {
			return types.Invalid(`field "rebuild": want %s or %s`, types.RebuildNever, types.RebuildClone)
		}
	}
	return cmp.Or(
		checkLogin("admin_user", req.AdminUser),
		checkDuration("detect_after", req.DetectAfter, "500ms to 10m", 500*time.Millisecond, 10*time.Minute),
		checkDuration("cooldown", req.Cooldown, "0 to 30d", 0, 30*24*time.Hour),
		checkDuration("max_lag", req.MaxLag, "1s to 24h", time.Second, 24*time.Hour),
	)
}

func checkDuration(field string, value *units.Duration, want string, least, most time.Duration) error {
	if value != nil && (time.Duration(*value) < least || time.Duration(*value) > most) {
		return types.Invalid("field %q: want %s", field, want)
	}
	return nil
}
