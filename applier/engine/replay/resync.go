package replay

import (
	"context"
	"errors"

	"binraft/applier/model"
)

// resync has tables of a source copied again, as the log lacks what a transaction did to them. It comes before any of
// that transaction is in the batch. The error tells why the job must stop instead.
func (r *replayer) resync(_ context.Context, _ *model.Transaction, _ []model.Name, cause string) error {
	return errors.New(cause)
}
