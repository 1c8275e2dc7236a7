package endpoint

import (
	"fmt"

	"binraft/internal/mysql/gtid"
)

// LogInfo is the present extent of a change source's log.
type LogInfo struct {
	// UUID is equal for sources that share one log.
	UUID string
	// Executed includes Purged, which can no longer be read.
	Executed, Purged gtid.Set
}

// Serves returns a *PurgedError unless the log has all that comes after position.
func (l LogInfo) Serves(position gtid.Set) error {
	if missing := l.Purged.Subtract(position); !missing.Empty() {
		return &PurgedError{Missing: missing}
	}
	return nil
}

// PurgedError tells that a job needs transactions which the cluster cannot serve.
type PurgedError struct{ Missing gtid.Set }

func (e *PurgedError) Error() string {
	return fmt.Sprintf("the job needs %s, which the cluster neither holds nor has in an archive. "+
		"Start over with a new copy (`binraft job reset`, then mode all); or give up those changes (`binraft job reset`, then a later start_from); "+
		"or name a server that still has them in source.binlog until the job is past them. "+
		"A higher `binraft binlog retention --hard-cap`, or --archive, keeps this from happening again", e.Missing)
}
