package preflight

import (
	"github.com/sirupsen/logrus"

	"binraft/internal/mysql/client"
)

// notePlainText tells of a connection that has no TLS, though its URL did not ask for that.
func notePlainText(log logrus.FieldLogger, conn *client.Conn, asked client.TLS) {
	if asked.Preferred() && conn.TLSInUse() == client.NoTLS {
		log.Warnf("%s offers no usable TLS (1.2 or later), so its rows cross the network in plain text; turn TLS on there, or accept this with ssl-mode=disabled", conn.Addr())
	}
}
