package jobchild

import (
	"runtime/metrics"
	"time"
)

const memoryPoll = 20 * time.Millisecond

// awaitExcess returns once the process holds more than limit, which GOMEMLIMIT alone would allow.
func awaitExcess(limit int64) {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	for range time.Tick(memoryPoll) {
		if metrics.Read(samples); samples[0].Value.Uint64()-samples[1].Value.Uint64() > uint64(limit) {
			return
		}
	}
}
