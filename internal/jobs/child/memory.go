package child

import (
	"runtime/metrics"
	"time"
)

// memoryStep is the least change that is worth a report.
const memoryPoll, memoryStep = 20 * time.Millisecond, 512 << 10

// awaitMemoryLimit returns once the process uses more than limit, as GOMEMLIMIT is only a soft limit. Until then it reports the use.
func awaitMemoryLimit(limit int64, report func(bytes int64)) {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	var reported int64
	for range time.Tick(memoryPoll) {
		metrics.Read(samples)
		held := int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
		if held > limit {
			return
		} else if max(held-reported, reported-held) >= memoryStep {
			reported = held
			report(held)
		}
	}
}
