package failover

import (
	"strings"

	"binraft/internal/mysql/client"
)

// inOldWords rewrites a CHANGE REPLICATION SOURCE statement for a server before 8.0.23. It keeps
// TLS unless the server is a 5.7 build whose tls_version lacks 1.2, the oldest that a member accepts.
func inOldWords(change, version, tlsVersions string) string {
	if !client.VersionAtLeast(version, 8, 0, 0) && !strings.Contains(tlsVersions, "TLSv1.2") {
		change = strings.Replace(change, "SOURCE_SSL = 1, ", "", 1)
	}
	return strings.NewReplacer("REPLICATION SOURCE", "MASTER", "SOURCE_", "MASTER_").Replace(change)
}
