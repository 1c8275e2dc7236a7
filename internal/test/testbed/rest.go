//go:build !bench

package testbed

import "time"

const longestRest = 200 * time.Millisecond
