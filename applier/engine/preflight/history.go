package preflight

import (
	"context"
	"fmt"

	"binraft/applier/connector/mysql/cluster"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
)

// PurgedError tells that a job needs transactions which the cluster cannot serve.
type PurgedError struct{ Missing gtid.Set }

func (e *PurgedError) Error() string {
	return fmt.Sprintf("the job needs %s, which the cluster neither holds nor has in an archive. "+
		"Start over with a new copy (`binraft job reset`, then mode all); or give up those changes (`binraft job reset`, then a later start_from); "+
		"or name a server that still has them in source.binlog until the job is past them. "+
		"A higher `binraft binlog retention --hard-cap`, or --archive, keeps this from happening again", e.Missing)
}

// History returns a *PurgedError unless the members can serve all that comes after position.
func History(ctx context.Context, members []client.Endpoint, position gtid.Set) error {
	info, err := cluster.Describe(ctx, members)
	if err != nil {
		return err
	}
	if missing := info.Purged.Subtract(position); !missing.Empty() {
		return &PurgedError{Missing: missing}
	}
	return nil
}
