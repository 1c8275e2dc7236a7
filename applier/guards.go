package applier

import (
	"context"

	"binraft/applier/cutover/reverse"
	"binraft/applier/endpoint"
	"binraft/applier/rules"
	"binraft/internal/mysql/client"
)

// passGuards lets a reverse job write to the tables that a cutover has closed on its target.
func (r *runner) passGuards(ctx context.Context) error {
	selections := make([]*rules.Rules, len(r.inputs))
	for i, in := range r.inputs {
		selections[i] = in.rules
	}
	err := reverse.Register(ctx, r.job, selections)
	if client.Transient(err) {
		return endpoint.Retryable(err)
	}
	return err
}
