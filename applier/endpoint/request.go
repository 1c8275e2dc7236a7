package endpoint

import (
	"context"

	"binraft/applier/model"
)

// ResyncRequest asks a job to copy tables again.
type ResyncRequest struct {
	// ID is random, and names the request in the job's answer.
	ID string `json:"id"`
	// Tables have their names on the sources.
	Tables []model.Name `json:"tables"`
}

// Requests is where operators leave requests for a job's runner, which need not be running. They last until they
// are removed, or the job is reset. The calls need no Claim, and may overlap those of the Store.
type Requests interface {
	AddRequest(ctx context.Context, request ResyncRequest) error
	// ListRequests returns them from the oldest on.
	ListRequests(ctx context.Context) ([]ResyncRequest, error)
	// RemoveRequest does nothing if the request is gone.
	RemoveRequest(ctx context.Context, id string) error
}
