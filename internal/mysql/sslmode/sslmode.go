// Package sslmode names the ways to secure a connection to MySQL, with the meanings of the
// mysql client's --ssl-mode.
package sslmode

// The modes, from the least to the most strict.
const (
	Disabled       = "disabled"
	Preferred      = "preferred"
	Required       = "required"
	VerifyCA       = "verify_ca"
	VerifyIdentity = "verify_identity"
)
