//go:build !bench

package testbed

import "time"

const longestPause = 200 * time.Millisecond
