package types

import (
	"context"
	"slices"
	"time"
)

// Roles of a token. Each may do all that the ones before it may.
const (
	RoleViewer   = "viewer"   // reads that show no rows
	RoleConsumer = "consumer" // the batches of subscriptions
	RoleOperator = "operator" // all that concerns a source
	RoleAdmin    = "admin"    // members, channels, tokens and the audit trail
)

// Roles lists the roles, the weakest first.
func Roles() []string { return []string{RoleViewer, RoleConsumer, RoleOperator, RoleAdmin} }

// The names of the callers that have a member's own --token or --read-token. No named token can have them.
const (
	RootCaller = "(root)"
	ReadCaller = "(read token)"
)

// Caller is who makes a call.
type Caller struct {
	Name string `json:"name"`
	Role string `json:"role"`
	// Channel is the only one that the caller may see, or "" for all.
	Channel string `json:"channel"`
	// ID tells a named token from an earlier one of the same name.
	ID string `json:"-"`
}

// Voucher is how one member names the holder of a named token to another.
func (c Caller) Voucher() string { return c.Name + "/" + c.ID }

// Has tells whether the caller has a role, or a stronger one.
func (c Caller) Has(role string) bool {
	return slices.Index(Roles(), c.Role) >= slices.Index(Roles(), role)
}

// Reaches tells whether the caller may see a channel.
func (c Caller) Reaches(channel string) bool { return c.Channel == "" || c.Channel == channel }

type callerKey struct{}

// WithCaller returns the context of a call.
func WithCaller(ctx context.Context, caller Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// CallerOf returns who has made a call. It is zero for the member's own work, which reaches every channel.
func CallerOf(ctx context.Context) Caller {
	caller, _ := ctx.Value(callerKey{}).(Caller)
	return caller
}

// Token is a named token.
type Token struct {
	Caller
	CreatedAt time.Time `json:"created_at"`
	CreatedBy string    `json:"created_by"`
	// Expires is nil for never.
	Expires *time.Time `json:"expires"`
	Expired bool       `json:"expired"`
	// Secret is only in the reply that creates it.
	Secret string `json:"secret,omitempty"`
}

// TokenRequest is the body of POST /tokens.
type TokenRequest struct {
	Name    string `json:"name"`
	Role    string `json:"role"`
	Channel string `json:"channel,omitempty"`
	// Expires is a time with its zone, or a duration from now such as "90d".
	Expires string `json:"expires,omitempty"`
}

// RootToken tells where one member stands in a rotation of the root token. A token is shown by its authority's fingerprint.
type RootToken struct {
	Member  string   `json:"member"`
	Uses    string   `json:"uses"`
	Accepts []string `json:"accepts"`
	// Problem says what the member waits for, or why it has not answered.
	Problem string `json:"problem"`
}

// Authority is the certificate that the members' own come from, unless they have --tls-cert.
type Authority struct {
	PEM string `json:"pem"`
}

// Kinds of AuditRecord.
const (
	AuditChange   = "change"
	AuditLogin    = "login"
	AuditDump     = "dump"
	AuditDownload = "download"
	AuditRefusal  = "refusal"
)

// AuditKinds lists the kinds.
func AuditKinds() []string {
	return []string{AuditChange, AuditLogin, AuditDump, AuditDownload, AuditRefusal}
}

// AuditRecord is an entry of the audit trail.
type AuditRecord struct {
	Time    time.Time `json:"time"`
	Member  string    `json:"member"`
	Kind    string    `json:"kind"`
	Channel string    `json:"channel,omitempty"`
	// Who names a token or a MySQL account, and From is its address. Via is the member that has passed it on, by name or address.
	Who  string `json:"who,omitempty"`
	From string `json:"from"`
	Via  string `json:"via,omitempty"`
	What string `json:"what"`
	// Status is that of a REST call.
	Status int `json:"status,omitempty"`
	// Count, if set, is how many refusals the record stands for.
	Count int `json:"count,omitempty"`
}

// AuditQuery picks the newest records that match all of its fields that are set.
type AuditQuery struct {
	Channel string    `json:"channel,omitempty"`
	Kind    string    `json:"kind,omitempty"`
	Who     string    `json:"who,omitempty"`
	Since   time.Time `json:"since,omitzero"`
	Before  time.Time `json:"before,omitzero"`
	Limit   int       `json:"limit"`
}

// Audit is the reply of GET /audit.
type Audit struct {
	// Records are the newest first.
	Records []AuditRecord `json:"records"`
	// Missing names the members whose records are not among them, and why.
	Missing []string `json:"missing"`
}
