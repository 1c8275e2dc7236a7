package main

import (
	"context"
	"net/http"

	apiclient "binraft/api/client"
	"binraft/api/types"
)

// fetchStatus gives the status of the chosen channel, or with "" of all that the token reaches.
func fetchStatus(ctx context.Context, client *apiclient.Client, chosen string) (clusterStatus, error) {
	var (
		channels []types.Channel
		unlisted error
	)
	if chosen == "" {
		channels, unlisted = listChannels(client, ctx)
	}
	switch {
	case types.StatusOf(unlisted) == http.StatusNotFound: // the member is not upgraded yet
		unlisted = nil
	case unlisted != nil && types.StatusOf(unlisted) < http.StatusInternalServerError:
		return clusterStatus{}, unlisted
	case len(channels) == 1 && channels[0].Name != types.DefaultChannel: // the token is limited to it
		chosen = channels[0].Name
	}
	s, err := fetchChannelStatus(ctx, client.In(chosen))
	if chosen != types.DefaultChannel {
		s.Channel = chosen
	}
	if len(channels) > 1 {
		s.Channels = channels
	} else if unlisted != nil {
		s.ChannelsError = unlisted.Error()
	}
	return s, err
}

func showStatus(p *page, s clusterStatus) {
	if s.Channel != "" {
		p.field("Channel", s.Channel)
		p.row()
	}
	showHealth(p, s.Members)
	if s.ChannelsError != "" {
		p.field("Warning", "this is the default channel alone, as the list of channels has failed: "+s.ChannelsError)
	}
	if s.Channels == nil {
		showChannelStatus(p, s)
		return
	}
	showChannels(p, s.Channels)
	p.row()
	p.row("For one channel's source, replicas, instances and jobs: binraft --channel NAME status")
}
