package binlogserver

import (
	"errors"

	"binraft/internal/channel/state"
)

var errRevoked = errors.New("the account was deleted, or has another password or fewer rights than at the login")

// revoked tells whether the login would no longer give the client what it has. A dump needs no pass-through.
func (s *session) revoked(now *state.Settings) bool {
	if s.arrival.Private != nil {
		return false
	}
	user, exists := now.Users[s.arrival.Account]
	return !exists || user.Password != s.account.Password || !user.Admits(s.arrival.From.Addr()) || user.RequireTLS && s.arrival.TLSCipher == "" ||
		s.account.Passthrough && !user.Passthrough && !s.describe().Dumping
}

// checkAccount is for the moment before data goes out. The log is applied in
// order, so nothing that was committed after a revocation gets past it.
func (s *session) checkAccount() error {
	if now := s.server.config.History.State.Settings(); s.revoked(now) {
		return errRevoked
	}
	return nil
}

// watchAccount closes the connection when its account is revoked, whatever it is waiting for.
func (s *session) watchAccount() {
	if s.server.config.History.State.AwaitSettings(s.ctx, s.revoked) != nil {
		s.logger.WithField("user", s.conn.GetUser()).WithField("reason", errRevoked).Info("closed a connection")
		s.drop()
	}
}
