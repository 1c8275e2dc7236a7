package write

import (
	"context"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/endpoint"
	"binraft/internal/mysql/sqllex"
)

// requestsName names the requests among the documents. They are always one piece.
const requestsName = "'" + endpoint.RequestsDocument + "'"

// ReadRequests implements endpoint.RequestSlot.
func (s *Store) ReadRequests(ctx context.Context) (document []byte, err error) {
	err = s.do(ctx, func() error {
		err := s.conn.Scan("SELECT body FROM binraft.documents WHERE "+s.job+" AND name = "+requestsName+" AND piece = 0", func(columns [][]byte) error {
			document = append(document, columns[0]...)
			return nil
		})
		if catalog.IsMissing(err) {
			return nil
		}
		return err
	})
	return document, err
}

// SwapRequests implements endpoint.RequestSlot.
func (s *Store) SwapRequests(ctx context.Context, was, next []byte) (swapped bool, err error) {
	literal := func(body []byte) string { return string(sqllex.AppendString([]byte("_binary"), string(body))) }
	statement := "INSERT IGNORE INTO binraft.documents VALUES (" + s.name + ", " + requestsName + ", 0, " + literal(next) + ")"
	if len(was) > 0 {
		statement = "UPDATE binraft.documents SET body = " + literal(next) + " WHERE " + s.job + " AND name = " + requestsName + " AND piece = 0 AND body = " + literal(was)
	}
	err = s.do(ctx, func() error {
		done, err := s.conn.Run([]byte(statement))
		swapped = err == nil && done[0].Rows == 1
		return err
	})
	return swapped, err
}
