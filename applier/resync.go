package applier

import (
	"context"

	"binraft/api/types"
	"binraft/applier/endpoint"
	"binraft/applier/engine/request"
	"binraft/applier/jobfile"
)

// Resync asks a job to copy tables again, which it does now or when it next runs. The names are those of types.ResyncRequest.
// Unless wait is nil, it is given the stored request and a way to watch the job, as request.AwaitAnswer takes them.
func Resync(ctx context.Context, job *jobfile.Job, names []string, options Options, wait func(types.Resync, request.Look) (types.Resync, error)) (types.Resync, error) {
	asked := &request.Job{File: job, Open: func() (endpoint.StoreParts, error) {
		if options.Store != nil {
			return endpoint.StoreParts{Store: options.Store, Requests: options.Requests}, nil
		}
		return options.Connectors.OpenStore(ctx, job.StoreURL(), job.Name)
	}}
	if options.Store == nil {
		defer asked.Close()
	}
	left, err := asked.Leave(ctx, names)
	if err != nil || wait == nil {
		return left, err
	}
	return wait(left, asked.Look)
}
