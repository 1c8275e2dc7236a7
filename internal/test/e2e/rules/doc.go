// Package rules tests which tables a job selects, what its rules withhold through DDL, and the names that it publishes, with the real binary.
package rules
