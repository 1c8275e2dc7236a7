package read

import (
	"binraft/applier/endpoint"
	"binraft/internal/mysql/client"
)

// AllowPauses lets emit take any time while a statement has more rows to send. It comes before the first Read.
// Otherwise the server ends such a statement after an hour, which frees its table of a runner that hangs.
func (r *Reader) AllowPauses(url endpoint.URL) {
	r.raw.Close()
	r.raw = newSessionPool(r.life, url.Endpoints()[0], func(conn *client.Bulk) error {
		if err := setUpRaw(conn); err != nil {
			return err
		}
		return conn.Exec("SET net_write_timeout = 2000000")
	})
}
