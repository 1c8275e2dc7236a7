package supervisor

import (
	"context"
	"fmt"
	"time"

	"binraft/api/types"
	"binraft/internal/channel/group"
	"binraft/internal/channel/instance"
	"binraft/internal/channel/state"
	"binraft/internal/channel/supervisor/decide"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
	"binraft/internal/units"
)

const (
	noLeader = "no leader answers, and only the leader watches the instances"
	// readyTime is how long a new policy's reply waits for the instances to be set up and the voters to watch.
	readyTime = 3 * time.Second
)

// Policy returns the failover policy, and whether the source would be replaced now.
func (s *Supervisor) Policy(ctx context.Context) (types.Policy, error) {
	view, _ := s.await(ctx, probeWait, probed)
	return s.describePolicy(view), nil
}

func (s *Supervisor) describePolicy(view *decide.View) types.Policy {
	policy := view.Settings.Policy()
	described := types.Policy{
		Auto: policy.Auto, AdminUser: policy.AdminUser, Rebuild: policy.Rebuild, ReadyReason: decide.Ready(view),
		DetectAfter: units.Duration(policy.DetectAfter), Cooldown: units.Duration(policy.Cooldown), MaxLag: units.Duration(policy.MaxLag),
	}
	if policy.Auto && !s.config.Group.Leads() {
		described.ReadyReason = noLeader
	}
	described.Ready = described.ReadyReason == ""
	return described
}

// SetPolicy changes the failover policy, after checking what it newly asks of the source.
func (s *Supervisor) SetPolicy(ctx context.Context, request types.PolicyRequest) (types.Policy, error) {
	return group.AsLeader(s.config.Group, func(term uint64) (types.Policy, error) {
		s.editing.Lock()
		defer s.editing.Unlock()
		planned := *s.state.Settings()
		before := planned.Policy()
		policy, err := merge(before, request)
		if err != nil {
			return types.Policy{}, err
		}
		planned.Topology.Policy = policy
		if err := checkPolicy(ctx, &planned, before); err != nil {
			return types.Policy{}, err
		}
		err = s.update(ctx, term, func(settings *state.Settings) (state.Command, error) {
			topology := settings.Topology
			topology.Policy = policy
			return state.Command{SetTopology: &topology, Events: []state.Event{{Kind: types.EventPolicyChanged, Message: summarize(policy)}}}, nil
		})
		if err != nil {
			return types.Policy{}, err
		}
		view, _ := s.await(ctx, readyTime, func(view *decide.View) bool {
			return !policy.Auto || before.Auto && settled(view) || !view.Settings.Seen.Safety.Lossless || len(view.Instances) == 1 || decide.Ready(view) == "" && settled(view)
		})
		return s.describePolicy(view), nil
	})
}

func merge(policy state.Policy, request types.PolicyRequest) (state.Policy, error) {
	if request.AdminUser != nil && *request.AdminUser != policy.AdminUser {
		policy.AdminUser, policy.AdminPassword = *request.AdminUser, "" // one account's password is never sent as another's
	}
	types.Override(&policy.AdminPassword, request.AdminPassword)
	types.Override(&policy.Auto, request.Auto)
	types.Override(&policy.Rebuild, request.Rebuild)
	types.Override(&policy.DetectAfter, (*time.Duration)(request.DetectAfter))
	types.Override(&policy.Cooldown, (*time.Duration)(request.Cooldown))
	types.Override(&policy.MaxLag, (*time.Duration)(request.MaxLag))
	if policy.AdminUser == "" && policy.AdminPassword != "" {
		return policy, types.Invalid(`field "admin_user" is required with "admin_password"`)
	}
	return policy, nil
}

func summarize(policy state.Policy) string {
	auto := "off"
	if policy.Auto {
		auto = "on"
	}
	return fmt.Sprintf("automatic failover is %s, with admin_user %q, detect_after %v, cooldown %v, rebuild %s and max_lag %v",
		auto, policy.AdminUser, units.Duration(policy.DetectAfter), units.Duration(policy.Cooldown), policy.Rebuild, units.Duration(policy.MaxLag))
}

// checkPolicy tries a new login, or a new duty of the old one, on the source. It lets pass what it cannot try, so that
// a policy can be changed during an outage. What a replica lacks shows in its status, as an account may still be on its way there.
func checkPolicy(ctx context.Context, planned *state.Settings, before state.Policy) error {
	policy, addr := planned.Policy(), planned.Syncer.Source.Addr
	newLogin := policy.AdminUser != before.AdminUser || policy.AdminPassword != before.AdminPassword
	newRebuild := policy.Rebuild == types.RebuildClone && before.Rebuild != policy.Rebuild
	if addr == "" || !policy.Auto && policy.AdminUser == "" || !newLogin && !newRebuild && (before.Auto || !policy.Auto) {
		return nil
	}
	conn, err := instance.Connect(ctx, planned.Admin(addr))
	if client.Answered(err) && !client.Retryable(err) {
		return types.BadGateway("the policy is unchanged: %v", err)
	} else if err != nil {
		return nil
	}
	defer conn.Quit()
	var report grants.Report
	if instance.CheckAdmin(conn, &report); policy.Auto {
		instance.CheckSettings(conn, &report)
	}
	if report.Empty() && policy.Rebuild == types.RebuildClone {
		if setup, err := instance.ReadSetup(conn, policy.DetectAfter); err == nil && setup.NoClone != "" {
			report.Refuse("rebuild cannot be %q: %s", policy.Rebuild, setup.NoClone)
		}
	}
	if report.Empty() {
		return nil
	} else if report.LacksPrivileges() && policy.AdminUser == "" {
		return types.Conflict("the policy is unchanged:%v\nRather than granting that to the syncer's account, give an admin login with admin_user and admin_password (--admin-user, --admin-password).", report.Err())
	}
	return types.Conflict("the policy is unchanged:%v", report.Err())
}
