package write

import (
	"fmt"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/internal/mysql/client"
)

// SessionGrant is the privilege that lets a session switch off all that is in Strictness.
const SessionGrant = "SESSION_VARIABLES_ADMIN"

// Strictness is the settings of a target that refuse or change a definition which the source took, and that the account cannot switch off.
type Strictness struct {
	// requiresKey tells that a table cannot be without a primary key, and generatesKey that an InnoDB table can neither be created without one nor lose it.
	requiresKey, generatesKey bool
	// invisibleColumns tells a server that has them.
	invisibleColumns bool
	// narrowRows tells a default row format with lower limits on keys and rows than DYNAMIC has.
	narrowRows bool
	// left names the variables that are still on.
	left []string
}

// Relax switches off, for a session that runs DDL, the checks that a replica leaves to its source.
func Relax(conn *client.Bulk) (Strictness, error) {
	s := Strictness{invisibleColumns: conn.AtLeast(8, 0, 23)}
	settings, err := conn.Pairs("SHOW VARIABLES WHERE variable_name IN ('sql_require_primary_key', 'sql_generate_invisible_primary_key', " +
		"'restrict_fk_on_non_standard_key', 'innodb_strict_mode', 'old_alter_table', 'innodb_default_row_format', 'group_replication_group_name')")
	if client.Retryable(err) {
		return s, err
	} else if err != nil {
		return s, nil // a proxy may show none
	}
	for _, name := range []string{"sql_require_primary_key", "sql_generate_invisible_primary_key", "restrict_fk_on_non_standard_key", "innodb_strict_mode", "old_alter_table"} {
		if settings[name] != "ON" {
			continue
		}
		if err := conn.Exec("SET " + name + " = OFF"); client.Retryable(err) {
			return s, err
		} else if err != nil {
			s.left = append(s.left, name)
		}
	}
	// Group Replication takes no row of a table without a key, whatever the variables say.
	s.requiresKey = slices.Contains(s.left, "sql_require_primary_key") || settings["group_replication_group_name"] != ""
	s.generatesKey = slices.Contains(s.left, "sql_generate_invisible_primary_key")
	s.narrowRows = slices.Contains([]string{"compact", "redundant"}, settings["innodb_default_row_format"])
	return s, nil
}

// explain names the grant that would have spared a statement its refusal.
func (s *Strictness) explain(err error) error {
	const noPrimaryKey = 3750
	variable := map[uint16]string{
		noPrimaryKey: "sql_require_primary_key", mysql.ER_NOT_SUPPORTED_YET: "sql_generate_invisible_primary_key",
		mysql.ER_TOO_BIG_ROWSIZE: "innodb_strict_mode", mysql.ER_ILLEGAL_HA: "innodb_strict_mode", mysql.ER_ILLEGAL_HA_CREATE_OPTION: "innodb_strict_mode",
	}[client.ErrorCode(err)]
	if slices.Contains(s.left, variable) {
		return fmt.Errorf("%w; grant the target's account %s on *.*, with which the job switches %s off for itself", err, SessionGrant, variable)
	}
	return err
}

// strictness connects the session that runs DDL, and returns what it has to live with.
func (w *Writer) strictness() (*Strictness, error) {
	s := w.ddlSession
	if s.conn == nil || s.strictness == nil {
		if err := s.ready(); err != nil {
			return nil, err
		}
		relaxed, err := Relax(s.conn)
		if err != nil {
			return nil, err
		}
		s.strictness = &relaxed
	}
	return s.strictness, nil
}
