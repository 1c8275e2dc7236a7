// Package chaos holds the seeded fault tests. They run real members against
// real MySQL under load, and have package promise judge what clients saw.
// docs/testing.md says how to run and replay them.
package chaos
