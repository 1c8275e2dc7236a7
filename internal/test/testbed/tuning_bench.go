//go:build bench

package testbed

// A benchmark times some of its waits, so they must end promptly.
const longestPause = shortestPause

// jvmOptions leave a peer its full speed.
func jvmOptions() []string { return nil }
