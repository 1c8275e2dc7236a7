// Package jobs tests the jobs that a cluster runs, with the real binary and real MySQL.
package jobs
