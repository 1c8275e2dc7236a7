package main

import (
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	apiclient "binraft/api/client"
	"binraft/api/types"
)

const cloneUsage = "replace ALL its data with that of a healthy instance"

func instanceCommand(c *cli) *cobra.Command {
	return group("instance", "Manage the MySQL servers that the cluster looks after",
		instanceAddCommand(c),
		callCommand(c, command("list", "List the instances, their states, and which one a failover would promote", "binraft instance list"),
			(*apiclient.Client).Instances, showInstances),
		instanceSetCommand(c),
		instanceRejoinCommand(c),
		errantCommand(c),
		deleteCommand(c, command("remove NAME", "Stop looking after an instance", "binraft instance remove db3"), (*apiclient.Client).RemoveInstance),
	)
}

func instanceAddCommand(c *cli) *cobra.Command {
	cmd := command("add NAME", "Have the cluster look after the source, or a replica",
		"binraft instance add db1 --mysql-addr db1:3306",
		"binraft instance add backup --mysql-addr db3:3306 --priority 0",
		"binraft instance add db4 --mysql-addr db4:3306 --clone")
	addr := cmd.Flags().String("mysql-addr", "", "its `HOST:PORT`, as every member can dial it")
	priority := addPriorityFlag(cmd, types.DefaultPriority)
	clone := cmd.Flags().Bool("clone", false, cloneUsage)
	markRequired(cmd, "mysql-addr")
	return remoteCommand(c, cmd, func(in invocation) (types.Instance, error) {
		return in.client.SetInstance(in.ctx, in.args[0], types.InstanceRequest{MySQLAddr: *addr, Priority: given(cmd, "priority", *priority), Clone: *clone})
	}, showInstance)
}

func instanceSetCommand(c *cli) *cobra.Command {
	cmd := command("set NAME", "Change an instance's priority or address, or begin or end its maintenance",
		"binraft instance set db2 --priority 80",
		"binraft instance set db2 --maintenance",
		"binraft instance set db2 --maintenance=false")
	addr := cmd.Flags().String("mysql-addr", "", "its new `HOST:PORT`")
	priority := addPriorityFlag(cmd, 0)
	maintenance := cmd.Flags().Bool("maintenance", false, "only watch it: do not change, promote, replace or read from it; --maintenance=false ends that")
	return remoteCommand(c, cmd, func(in invocation) (types.Instance, error) {
		req := types.InstanceRequest{MySQLAddr: *addr, Priority: given(cmd, "priority", *priority), Maintenance: given(cmd, "maintenance", *maintenance)}
		if req == (types.InstanceRequest{}) {
			return types.Instance{}, errors.New("give at least one of --priority, --mysql-addr and --maintenance")
		}
		return in.client.SetInstance(in.ctx, in.args[0], req)
	}, showInstance)
}

func addPriorityFlag(cmd *cobra.Command, byDefault int) *int {
	return cmd.Flags().Int("priority", byDefault, fmt.Sprintf("a failover prefers a higher `NUMBER`, up to %d, and never promotes one with 0", types.MaxPriority))
}

func instanceRejoinCommand(c *cli) *cobra.Command {
	cmd := command("rejoin NAME", "Make a broken, diverged or rebuilt instance a replica again",
		"binraft instance rejoin db1",
		"binraft instance rejoin db1 --clone")
	var req types.RejoinRequest
	cmd.Flags().BoolVar(&req.Clone, "clone", false, cloneUsage)
	return remoteCommand(c, cmd, func(in invocation) (types.Instance, error) {
		instance, err := in.client.RejoinInstance(in.ctx, in.args[0], req)
		if err == nil && instance.State == types.InstanceBroken && !instance.Cloning {
			err = fmt.Errorf("%s is still broken: %q", instance.Name, instance.LastError)
		}
		return instance, err
	}, showInstance)
}

func showInstance(p *page, instance types.Instance) { showInstances(p, []types.Instance{instance}) }

// showInstances puts what is too long for a column below the table.
func showInstances(p *page, instances []types.Instance) {
	p.row("INSTANCE", "MYSQL", "ROLE", "STATE", "LAG", "BEHIND", "PRIORITY", "CANDIDATE")
	var notes [][2]string
	note := func(instance types.Instance, text string) {
		if text != "" {
			notes = append(notes, [2]string{instance.Name, text})
		}
	}
	for _, i := range instances {
		p.row(i.Name, i.MySQLAddr, i.Role, stateText(i), secondsText(i.LagSeconds), behindText(i), i.Priority, rankText(i))
		note(i, i.LastError)
		if i.Role != types.RoleSource && i.NotCandidate != "" && i.LastError == "" {
			note(i, "not a candidate: "+i.NotCandidate)
		}
		earlier := 0
		for _, file := range i.ErrantFiles {
			if file.Rebuilt {
				earlier++
			} else {
				note(i, fmt.Sprintf("errant transactions %s are saved as %s; see `binraft instance errant %s`", file.GTIDSet, file.Name, i.Name))
			}
		}
		if earlier > 0 {
			note(i, fmt.Sprintf("errant files from before it was rebuilt: %d; `binraft instance errant %s` fetches and deletes them", earlier, i.Name))
		}
	}
	if len(notes) > 0 {
		p.row()
	}
	for _, n := range notes {
		p.field(n[0], n[1])
	}
}

func stateText(i types.Instance) string {
	text := i.State
	if i.Cloning {
		text += ", cloning"
	}
	if i.Maintenance {
		text += ", in maintenance"
	}
	return text
}

func behindText(i types.Instance) string {
	if i.Behind == 0 {
		return ""
	}
	text := humanize.Comma(i.Behind) + " " + english.PluralWord(int(i.Behind), "transaction", "")
	if i.CatchUpSeconds != nil {
		text += fmt.Sprintf(" (%s)", secondsText(i.CatchUpSeconds))
	}
	return text
}

func rankText(i types.Instance) string {
	if i.Rank == 0 {
		return ""
	}
	return humanize.Ordinal(i.Rank)
}
