package api

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"strings"

	"github.com/gin-gonic/gin"
	"github.com/google/uuid"

	"binraft/api/types"
	"binraft/internal/address"
	"binraft/internal/mysql/gtid"
	"binraft/internal/mysql/sslmode"
)

func addSyncerRoutes(r gin.IRoutes, leader *forwarder, syncer Syncer) {
	r.PUT("/binlog/syncer/start", onLeader(leader, bodyOnly(syncer.StartSyncer), checkSyncer))
	r.PUT("/binlog/syncer/stop", onLeader(leader, noArgs(syncer.StopSyncer)))
	r.GET("/binlog/syncer/status", onLeader(leader, noArgs(syncer.SyncerStatus)))
}

func checkSyncer(req *types.SyncerRequest) error {
	if req.MySQLAddr != nil {
		if err := canonicalize("mysql_addr", req.MySQLAddr, address.CanonicalAddr); err != nil {
			return err
		}
	}
	if req.MySQLUser != nil && *req.MySQLUser == "" {
		return types.Invalid(`field "mysql_user" must not be empty`)
	}
	if req.AcceptMissing != nil && !isGTIDSet(*req.AcceptMissing) {
		return types.Invalid(`field "accept_missing": want a GTID set such as UUID:1-5`)
	}
	return cmp.Or(
		checkLogin("mysql_user", req.MySQLUser),
		canonicalizeOptional("syncer_uuid", req.SyncerUUID, canonicalUUID),
		canonicalizeOptional("start_from", req.StartFrom, canonicalStart),
		checkTLS(req.TLS),
	)
}

func canonicalUUID(text string) (string, error) {
	id, err := uuid.Parse(text)
	if err != nil {
		return "", errors.New("want a UUID")
	}
	return id.String(), nil
}

func canonicalStart(text string) (string, error) {
	if word := strings.ToLower(strings.TrimSpace(text)); word == types.StartEarliest || word == types.StartNow {
		return word, nil
	}
	if !isGTIDSet(text) {
		return "", errors.New("want earliest, now or a GTID set such as UUID:1-5")
	}
	return text, nil
}

func isGTIDSet(text string) bool {
	_, err := gtid.Parse(text)
	return err == nil
}

// checkLogin refuses a NUL, which would end the field early in MySQL's handshake.
func checkLogin(field string, value *string) error {
	if value != nil && strings.ContainsRune(*value, 0) {
		return types.Invalid("field %q must not hold a NUL character", field)
	}
	return nil
}

func checkTLS(t *types.TLS) error {
	if t == nil {
		return nil
	}
	switch t.Mode {
	case sslmode.Disabled, sslmode.Preferred, sslmode.Required:
		if t.CA != "" {
			return types.Invalid(`field "tls.ca" would not be used: set the mode to verify_ca or verify_identity`)
		}
	case sslmode.VerifyCA:
		if t.CA == "" {
			return types.Invalid(`field "tls.ca" is required with the mode verify_ca`)
		}
	case sslmode.VerifyIdentity:
	default:
		return types.Invalid(`field "tls.mode": want disabled, preferred, required, verify_ca or verify_identity`)
	}
	if t.CA != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(t.CA)) {
		return types.Invalid(`field "tls.ca": want the PEM text of a certificate, not a path`)
	}
	if t.Cert != "" || t.Key != "" {
		if _, err := tls.X509KeyPair([]byte(t.Cert), []byte(t.Key)); err != nil {
			return types.Invalid(`fields "tls.cert" and "tls.key": want the PEM text of a certificate and of its unencrypted key`)
		}
	}
	return nil
}
