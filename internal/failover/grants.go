package failover

import (
	"context"
	"slices"
	"strings"

	"binraft/internal/admin"
	"binraft/internal/source"
	"binraft/internal/state"
)

func checkCandidateAdmin(ctx context.Context, record *state.Failover) error {
	conn, err := connectCandidate(ctx, record)
	if err != nil {
		return err
	}
	defer conn.Quit()
	needed := []string{"SYSTEM_VARIABLES_ADMIN", "REPLICATION_SLAVE_ADMIN", "REPLICATION CLIENT", "RELOAD"}
	installed, err := conn.SemiSync()
	if err != nil {
		return err
	}
	if copiesSemiSync(record) && installed.Plugin == "" {
		// INSTALL PLUGIN writes mysql.plugin, while the candidate is read-only.
		needed = append(needed, "CONNECTION_ADMIN", "INSERT")
	}
	return checkGrants(conn, record.AdminUser, needed...)
}

func checkGrants(conn *source.Conn, user string, needed ...string) error {
	rows, err := conn.Query("SHOW GRANTS")
	if err != nil {
		return err
	}
	held := map[string]bool{}
	for _, row := range rows {
		for _, grant := range row {
			privileges, scope, _ := strings.Cut(strings.TrimPrefix(grant, "GRANT "), " ON ")
			for privilege := range strings.SplitSeq(privileges, ",") {
				if strings.HasPrefix(scope, "*.*") {
					held[strings.TrimSpace(privilege)] = true
				} else if strings.HasPrefix(scope, "`mysql`.*") || strings.HasPrefix(scope, "`mysql`.`plugin`") {
					held["INSERT"] = held["INSERT"] || privilege == "ALL PRIVILEGES" || strings.TrimSpace(privilege) == "INSERT"
				}
			}
		}
	}
	missing := slices.DeleteFunc(needed, func(privilege string) bool {
		return held[privilege] || held["ALL PRIVILEGES"] || held["SUPER"] && privilege != "RELOAD" && privilege != "INSERT"
	})
	if len(missing) > 0 {
		return admin.Conflict("%q lacks %s on %s; grant that (SUPER covers the …_ADMIN privileges), or give admin_user and admin_password",
			user, strings.Join(missing, ", "), conn.Addr())
	}
	return nil
}
