package binlogserver

import "time"

// makeRoom tells whether another client fits under MaxConnections. At the limit it drops the
// connection that has waited longest without logging in, or idle strangers could shut replicas out.
// The caller holds s.mu.
func (s *Server) makeRoom() bool {
	if len(s.sessions) < s.config.MaxConnections {
		return true
	}
	var oldest *session
	since := time.Now()
	for session := range s.sessions {
		if !session.accepted.After(since) && session.describe().ID == 0 {
			oldest, since = session, session.accepted
		}
	}
	if oldest != nil {
		oldest.drop()
		delete(s.sessions, oldest)
	}
	return oldest != nil
}
