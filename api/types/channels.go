package types

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
)

// DefaultChannel is the channel that a route or a command means when it names none. It lives on every member.
const DefaultChannel = "default"

// MaxChannels is the most that a cluster has, beside DefaultChannel.
const MaxChannels = 1000

// Values of Channel.Health, the worst first.
const (
	ChannelDown     = "down"     // it has no leader, or takes nothing from a source that it should follow
	ChannelDegraded = "degraded" // it works, with less safety than it should have
	ChannelMoving   = "moving"   // its members are changing
	ChannelOK       = "ok"
	ChannelIdle     = "idle" // it has no running source
)

// Channel is an entry of GET /channels.
type Channel struct {
	Name   string `json:"name"`
	Health string `json:"health"`
	// Problems say why Health is down, degraded or moving.
	Problems []string `json:"problems"`
	// Members hold it now. Placement names those that it belongs on, and is empty for all.
	Members   []string `json:"members"`
	Placement []string `json:"placement"`
	Leader    string   `json:"leader"`
	// Source is the address that it follows or has followed.
	Source          string   `json:"source"`
	Running         bool     `json:"running"`
	Connected       bool     `json:"connected"`
	SemiSync        bool     `json:"semi_sync"`
	Lossless        bool     `json:"lossless"`
	LagSeconds      *float64 `json:"lag_seconds"`
	ExecutedGTIDSet string   `json:"executed_gtid_set"`
	// Files and HeldBytes are the history that each member holds.
	Files     int   `json:"files"`
	HeldBytes int64 `json:"held_bytes"`
	Readers   int   `json:"readers"`
	// Jobs counts its submitted jobs and its subscriptions.
	Jobs int `json:"jobs"`
}

// Badness orders channels: the higher, the sooner an operator should look.
func (c *Channel) Badness() int {
	return slices.Index([]string{ChannelIdle, ChannelOK, ChannelMoving, ChannelDegraded, ChannelDown}, c.Health)
}

// Note adds problems, if there are any, and makes the health no better than that.
func (c *Channel) Note(health string, problems ...string) {
	if c.Problems = append(c.Problems, problems...); len(problems) > 0 && (&Channel{Health: health}).Badness() > c.Badness() {
		c.Health = health
	}
}

// Loss says what goes with the channel.
func (c *Channel) Loss() string {
	history := fmt.Sprintf("%d binlog files (%s) with the transactions %q", c.Files, humanize.IBytes(uint64(c.HeldBytes)), c.ExecutedGTIDSet)
	if c.Leader == "" {
		history = "a history that no leader can describe, of at least " + history
	}
	return fmt.Sprintf("from every member %s, and its accounts, its tokens and %d jobs and subscriptions. What it has archived stays", history, c.Jobs)
}

// ChannelRequest is the body of PUT /channels/NAME.
type ChannelRequest struct {
	// Members is nil to keep the placement, which for a new channel is all members. An empty list means all.
	Members *[]string `json:"members,omitempty"`
	// OnlyIf is "new" or "exists" to refuse a call that would move a channel, or add one.
	OnlyIf string `json:"only_if,omitempty"`
}

// Values of ChannelRequest.OnlyIf.
const (
	IfNew    = "new"
	IfExists = "exists"
)

// RemoveChannelRequest is the body of DELETE /channels/NAME.
type RemoveChannelRequest struct {
	// Confirm is the channel's name. Only one that has never held a transaction goes without.
	Confirm string `json:"confirm,omitempty"`
}

// CheckChannelName reports whether name can name a channel.
func CheckChannelName(name string) error { return CheckMemberName(name) }

// NoChannel is the refusal of a name that no channel has.
func NoChannel(name string) error {
	return NotFound("the cluster has no channel named %.80q; `binraft channel list` shows them", name)
}

// Session is a connection to the MySQL port.
type Session struct {
	ID uint32 `json:"id"`
	// Member serves it. Via is the member that the client has dialled, if that is another.
	Member      string    `json:"member"`
	Via         string    `json:"via,omitempty"`
	User        string    `json:"user"`
	RemoteAddr  string    `json:"remote_addr"`
	TLS         bool      `json:"tls"`
	Dumping     bool      `json:"dumping"`
	ConnectTime time.Time `json:"connect_time"`
}
