package write

import (
	"context"
	"fmt"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/connector/mysql/read"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
)

// RaiseCounter is WriterParts.RaiseCounter.
func (w *Writer) RaiseCounter(ctx context.Context, table *model.Table, column string, next uint64) error {
	defer w.watch(ctx)()
	b, err := w.bind(table)
	if err != nil {
		return classify(err)
	} else if i := b.layout.Index(column); i < 0 || !b.layout.Columns[i].AutoIncrement {
		return nil
	}
	has, err := read.NextID(w.control.conn, table.Name)
	if err == nil && max(has, 1) < next {
		err = w.define(nil, fmt.Sprintf("ALTER TABLE %s AUTO_INCREMENT = %d", b.name, next), true)
	}
	// A job that goes on gives no ids on its target until the cutover, which carries the counters over.
	if client.ErrorCode(err) == mysql.ER_TABLEACCESS_DENIED_ERROR && w.Policy.Streams {
		return nil
	}
	return classify(err)
}
