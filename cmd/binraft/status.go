package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"binraft/internal/admin"
)

type clusterStatus struct {
	Members  []admin.ClusterMember `json:"members"`
	Source   admin.SyncerStatus    `json:"source"`
	Server   admin.ServerStatus    `json:"server"`
	Failover admin.FailoverStatus  `json:"failover"`
}

func statusCommand(c *cli) *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show the members, the source and this member's replicas",
		Example: `  binraft status
  binraft status --admin-url https://n2:9595 --tls-ca ca.pem --json`,
		Args: takes(),
		RunE: remote(c, func(in invocation) (s clusterStatus, err error) {
			if s.Members, err = in.client.Cluster(in.ctx); err != nil {
				return s, err
			}
			if s.Source, err = in.client.SyncerStatus(in.ctx); err != nil {
				return s, err
			}
			if s.Server, err = in.client.ServerStatus(in.ctx); err != nil {
				return s, err
			}
			s.Failover, err = in.client.FailoverStatus(in.ctx)
			return s, err
		}, showStatus),
	}
}

func showStatus(p *page, s clusterStatus) {
	p.row("NAME", "ROLE", "LAG (ENTRIES)", "MYSQL", "ADMIN URL", "DISK USED", "DISK FREE", "HEALTH")
	for _, m := range s.Members {
		health := "ok"
		if !m.Healthy {
			health = "unhealthy: " + m.Problem
		}
		p.row(m.Name, m.Role, m.LagEntries, m.MySQLAddr, m.AdminURLs, bytesText(m.DiskUsedBytes), bytesText(m.DiskFreeBytes), health)
	}
	p.row()
	showSource(p, s.Source)
	p.field("MySQL port", fmt.Sprintf("%s, %s, %d reading", s.Server.Addr, s.Server.Status, len(s.Server.Slaves)))
	showReplicas(p, s.Server.Slaves)
	if s.Failover.State == admin.FailoverRunning || s.Failover.State == admin.FailoverAborting {
		p.row()
		showFailover(p, s.Failover)
	}
}
