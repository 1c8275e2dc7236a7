package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/clock"
)

type clusterStatus struct {
	Members  []types.ClusterMember `json:"members"`
	Source   types.SyncerStatus    `json:"source"`
	Server   types.ServerStatus    `json:"server"`
	Failover types.FailoverStatus  `json:"failover"`
	Jobs     []types.Job           `json:"jobs"`
	// The next two are left out unless the cluster has instances, or auto is on.
	Instances []types.Instance `json:"instances,omitempty"`
	Policy    *types.Policy    `json:"policy,omitempty"`
	// Channel names the one that all the above is of, unless that is the default one.
	Channel string `json:"channel,omitempty"`
	// Channels is left out unless none is chosen and there are several.
	Channels      []types.Channel `json:"channels,omitempty"`
	ChannelsError string          `json:"channels_error,omitempty"`
}

const (
	minWatchInterval = 100 * time.Millisecond
	// watchTimeout is longer than two reads that each wait for a hung leader.
	watchTimeout = 15 * time.Second
	clearScreen  = "\x1b[H\x1b[2J"
)

func statusCommand(c *cli) *cobra.Command {
	cmd := command("status", "Show the members, the source, the instances, this member's replicas and the jobs",
		"binraft status",
		"binraft status --channel orders",
		"binraft status --watch --interval 5s",
		"binraft status --admin-url https://n2:9595 --tls-ca ca.pem --json")
	cmd.Long = `Show the members, the source, the instances, this member's replicas and the jobs.

If the cluster has several channels and none is chosen, show the members and all
channels, the worst first.`
	watch := cmd.Flags().Bool("watch", false, "show it again and again, until interrupted; with --json, one object a line")
	interval := cmd.Flags().Duration("interval", 2*time.Second, "the `TIME` between two looks of --watch")
	once := remoteCommand(c, cmd, func(in invocation) (clusterStatus, error) { return fetchStatus(in.ctx, in.client, in.channel) }, showStatus).RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case !*watch && cmd.Flags().Changed("interval"):
			return errors.New("--interval needs --watch")
		case !*watch:
			return once(cmd, args)
		case *interval < minWatchInterval:
			return fmt.Errorf("--interval is %v: want %v or more", *interval, minWatchInterval)
		}
		return watchStatus(c, cmd, *interval)
	}
	return cmd
}

// fetchChannelStatus asks side by side, as each call may wait for a hung leader.
func fetchChannelStatus(ctx context.Context, client *apiclient.Client) (clusterStatus, error) {
	var (
		calls                   sync.WaitGroup
		instances               []types.Instance
		policy                  types.Policy
		instancesErr, policyErr error
	)
	calls.Go(func() { instances, instancesErr = client.Instances(ctx) })
	calls.Go(func() { policy, policyErr = client.Policy(ctx) })
	s, err := fetchBasicStatus(ctx, client)
	calls.Wait()
	if missing := cmp.Or(instancesErr, policyErr); err == nil && types.StatusOf(missing) == http.StatusNotFound {
		return s, nil // the member or its leader is not upgraded yet
	}
	if len(instances) > 0 || policy.Auto {
		s.Instances, s.Policy = instances, &policy
	}
	return s, cmp.Or(err, instancesErr, policyErr)
}

// fetchBasicStatus uses the routes that every version has.
func fetchBasicStatus(ctx context.Context, client *apiclient.Client) (s clusterStatus, err error) {
	if s.Members, err = client.Cluster(ctx); err != nil {
		return s, err
	}
	if s.Source, err = client.SyncerStatus(ctx); err != nil {
		return s, err
	}
	if s.Server, err = client.ServerStatus(ctx); err != nil {
		return s, err
	}
	if s.Jobs, err = client.Jobs(ctx); err != nil {
		return s, err
	}
	s.Failover, err = client.FailoverStatus(ctx)
	return s, err
}

// watchRound is one round of --watch: a status, or why there is none.
type watchRound struct {
	Time  time.Time `json:"time"`
	Error string    `json:"error,omitempty"`
	*clusterStatus
}

// watchStatus goes on while the member is down, as that is when people watch. Only a 4xx reply ends it.
func watchStatus(c *cli, cmd *cobra.Command, interval time.Duration) error {
	client, channel, err := c.channelClient()
	if err != nil {
		return err
	}
	for delay := time.Duration(0); clock.Sleep(cmd.Context(), delay) == nil; delay = interval {
		ctx, cancel := context.WithTimeout(cmd.Context(), watchTimeout)
		status, err := fetchStatus(ctx, client, channel)
		cancel()
		round := watchRound{Time: time.Now(), clusterStatus: &status}
		if isRefusal(err) {
			return err
		} else if err != nil {
			round.Error, round.clusterStatus = err.Error(), nil
		}
		if c.json {
			err = writeJSON(cmd.OutOrStdout(), round, "")
		} else {
			err = output(c, cmd, round, func(p *page, round watchRound) { showRound(p, round, isTerminal(cmd.OutOrStdout())) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func showRound(p *page, round watchRound, redraw bool) {
	if redraw {
		fmt.Fprint(p.columns, clearScreen)
	}
	p.row(round.Time)
	if round.clusterStatus != nil {
		showStatus(p, *round.clusterStatus)
	}
	p.field("Error", round.Error)
	p.row()
}

func showHealth(p *page, members []types.ClusterMember) {
	p.row("NAME", "ROLE", "LAG (ENTRIES)", "MYSQL", "ADMIN URL", "DISK USED", "DISK FREE", "HEALTH")
	for _, m := range members {
		health := "ok"
		if !m.Healthy {
			health = "unhealthy: " + m.Problem
		}
		if !m.Healthy && m.DiskUsedBytes == 0 && m.DiskFreeBytes == 0 { // it gave no figures
			p.row(m.Name, m.Role, "?", m.MySQLAddr, m.AdminURLs, "?", "?", health)
			continue
		}
		p.row(m.Name, m.Role, m.LagEntries, m.MySQLAddr, m.AdminURLs, bytesText(m.DiskUsedBytes), bytesText(m.DiskFreeBytes), health)
	}
	p.row()
	for _, m := range members {
		if m.Mended > 0 {
			p.field("Mended on "+m.Name, fmt.Sprintf("%d since its start, so check its disk; the last: %s", m.Mended, m.LastMend))
		}
	}
	p.field("Upgrade", upgradeUnderWay(members))
}

func showChannelStatus(p *page, s clusterStatus) {
	showSource(p, s.Source)
	p.field("MySQL port", fmt.Sprintf("%s, %s, %d reading", s.Server.Addr, s.Server.Status, len(s.Server.Slaves)))
	showReplicas(p, s.Server.Slaves)
	if len(s.Instances) > 0 {
		p.row()
		showInstances(p, s.Instances)
	}
	if s.Policy != nil {
		p.row()
		p.field("Automatic failover", readiness(*s.Policy))
	}
	if len(s.Jobs) > 0 {
		p.row()
		showJobs(p, s.Jobs)
	}
	if s.Failover.State == types.FailoverRunning || s.Failover.State == types.FailoverAborting {
		p.row()
		showFailover(p, s.Failover)
	}
}

// upgradeUnderWay names the members that keep the cluster at an older version than another knows.
func upgradeUnderWay(members []types.ClusterMember) string {
	inUse, newest := 0, 0
	for _, m := range members {
		inUse, newest = m.ClusterVersion, max(newest, m.KnownVersion)
	}
	var behind []string
	for _, m := range members {
		if newest > inUse && m.KnownVersion < newest {
			behind = append(behind, m.Name)
		}
	}
	if len(behind) == 0 {
		return ""
	}
	return fmt.Sprintf("the cluster stays at version %d until these are upgraded: %s", inUse, strings.Join(behind, ", "))
}
