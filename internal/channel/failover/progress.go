package failover

import (
	"fmt"
	"time"

	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
)

// workInterval is how often a candidate that commits nothing is asked whether it works.
const workInterval = time.Second

// applierProgress tells a candidate that applies from one that is blocked. What it only receives is no progress.
type applierProgress struct {
	// sourceFenced means that an abort would let writes go on, so that not even a long transaction is waited for.
	sourceFenced bool

	lacking      gtid.Set
	pageWrites   string
	moved, asked time.Time
}

// check takes what the candidate still lacks, and fails once it has made no progress for too long.
func (p *applierProgress) check(candidate *client.Conn, lacking gtid.Set) error {
	if !lacking.Equal(p.lacking) {
		p.lacking, p.moved = lacking, time.Now()
	}
	if !p.sourceFenced && time.Since(p.moved) > workInterval && time.Since(p.asked) > workInterval {
		status, err := candidate.Pairs("SHOW GLOBAL STATUS LIKE 'Innodb_buffer_pool_write_requests'")
		if err != nil {
			return err
		}
		p.asked = time.Now()
		if writes := status["innodb_buffer_pool_write_requests"]; writes != p.pageWrites {
			p.pageWrites, p.moved = writes, time.Now()
		}
	}
	if time.Since(p.moved) <= patience {
		return nil
	}
	return finalError{fmt.Errorf("%s has applied nothing for %v, and still lacks %d transactions; look in its SHOW PROCESSLIST for a lock or a long transaction, and repeat the failover when it has caught up",
		candidate.Addr(), patience, lacking.Count())}
}
