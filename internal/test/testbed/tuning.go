//go:build !bench

package testbed

import "time"

const longestPause = 200 * time.Millisecond

// jvmOptions make a JVM start with little processor time, at the cost of its top speed.
func jvmOptions() []string { return []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"} }
