package api

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/gin-gonic/gin"
	"github.com/google/uuid"

	"binraft/api/types"
	"binraft/internal/address"
)

func (h *handler) startSyncer(c *gin.Context, req types.SyncerRequest) (any, error) {
	if err := checkSyncer(&req); err != nil {
		return nil, err
	}
	return h.change(c, req, func(ctx context.Context) (any, error) { return h.opts.Syncer.StartSyncer(ctx, req) })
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

func (h *handler) stopSyncer(c *gin.Context, req noBody) (any, error) {
	return h.change(c, req, func(ctx context.Context) (any, error) { return h.opts.Syncer.StopSyncer(ctx) })
}

func (h *handler) syncerStatus(c *gin.Context, _ noBody) (any, error) {
	return read(h, c, h.opts.Syncer.SyncerStatus)
}
