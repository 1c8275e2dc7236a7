package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"binraft/api/types"
	"binraft/internal/clock"
)

const followInterval = 500 * time.Millisecond

func eventsCommand(c *cli) *cobra.Command {
	cmd := command("events", "Show what the cluster has detected, decided and done",
		"binraft events --limit 20",
		"binraft events --follow")
	cmd.Long = `Show what the cluster has detected, decided and done, with its evidence.

The newest event is at the bottom. With --json it is the first, as in GET /events.`
	limit := cmd.Flags().Int("limit", 0, "show only the newest `COUNT` (default: all that the cluster keeps)")
	follow := cmd.Flags().Bool("follow", false, "then show each new one, until interrupted; with --json, one object a line, oldest first")
	once := remoteCommand(c, cmd, func(in invocation) ([]types.Event, error) { return in.client.Events(in.ctx, 0, *limit) }, showEvents).RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case cmd.Flags().Changed("limit") && *limit < 1:
			return fmt.Errorf("--limit is %d: want 1 or more", *limit)
		case *follow:
			return followEvents(c, cmd, *limit)
		}
		return once(cmd, args)
	}
	return cmd
}

// followEvents goes on while the member is down, and misses nothing that the cluster still keeps. Only a 4xx reply ends it.
func followEvents(c *cli, cmd *cobra.Command, limit int) error {
	client, err := c.client()
	if err != nil {
		return err
	}
	var after uint64
	down := false
	for delay := time.Duration(0); clock.Sleep(cmd.Context(), delay) == nil; delay = followInterval {
		ctx, cancel := context.WithTimeout(cmd.Context(), watchTimeout)
		events, err := client.Events(ctx, after, limit)
		cancel()
		if isRefusal(err) {
			return err
		}
		if err != nil && !down && cmd.Context().Err() == nil {
			fmt.Fprintf(cmd.ErrOrStderr(), "binraft: %s; trying again\n", errorText(err))
		}
		if down = err != nil; down {
			continue
		}
		if limit = 0; len(events) > 0 {
			after = events[0].ID
		}
		if err := printNewEvents(c, cmd, events); err != nil {
			return err
		}
	}
	return nil
}

func printNewEvents(c *cli, cmd *cobra.Command, events []types.Event) error {
	if !c.json {
		return output(c, cmd, events, showEvents)
	}
	for _, event := range slices.Backward(events) {
		if err := writeJSON(cmd.OutOrStdout(), event, ""); err != nil {
			return err
		}
	}
	return nil
}

// showEvents has columns of fixed widths, so that the rounds of --follow line up.
func showEvents(p *page, events []types.Event) {
	for _, event := range slices.Backward(events) {
		head := fmt.Sprintf("%s  %-17s", event.Time.Local().Format("2006-01-02T15:04:05.000Z07:00"), event.Kind)
		p.row(head + "  " + event.Message)
		for _, evidence := range event.Evidence {
			p.row(fmt.Sprintf("%*s  - %s", len(head), "", evidence))
		}
	}
}
