package cutover

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/cutover/accounts"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
	"binraft/internal/mysql/sqllex"
)

// SHOW CREATE quotes names as the object's own sql_mode does.
const shownName = "(`(?:[^`]|``)*`|\"(?:[^\"]|\"\")*\")"

var definerClause = regexp.MustCompile(`^CREATE (?:ALGORITHM=\w+ )?DEFINER=` + shownName + "@" + shownName)

func withoutDefiner(sql string) string { return sql[len(definerClause.FindString(sql)):] }

// definer is the account as which an object runs, and one such object.
type definer struct {
	user, host string
	object     catalog.Object
	// carried tells that the cutover is to create the object.
	carried bool
}

func (d definer) String() string { return sqllex.QuoteName(d.user) + "@" + sqllex.QuoteName(d.host) }

var (
	anyDefiner    = grants.Need{Privilege: "SET_ANY_DEFINER", Reason: "to keep the definers of views, routines, triggers and events"}
	systemDefiner = grants.Need{Privilege: "SYSTEM_USER", Reason: "to keep a definer that has it, as root does"}
)

// noteDefiner requires what it takes to keep an object's definer, and lists that for tryDefiners.
func (v *inspection) noteDefiner(s *shard, object catalog.Object, carried bool) {
	match := definerClause.FindStringSubmatch(object.SQL)
	if match == nil || !carried && strings.Contains(object.SQL, "SQL SECURITY INVOKER") {
		return
	}
	d := definer{sqllex.UnquoteName(match[1]), sqllex.UnquoteName(match[2]), object, carried}
	if d.user+"@"+d.host == s.server.user {
		return
	}
	if carried {
		v.report.Require(s.server.account, anyDefiner)
		v.mayRequire(s.server.account, systemDefiner)
	}
	if !slices.ContainsFunc(v.definers[s], func(other definer) bool {
		return other.String() == d.String() && other.carried == carried && other.object.Kind == object.Kind
	}) {
		v.definers[s] = append(v.definers[s], d)
	}
}

// tryDefiners finds the definers that a shard lacks, or will not let its account name. An object fails at each use without its definer.
func (v *inspection) tryDefiners(conn *client.Bulk, s *shard) error {
	for _, d := range v.definers[s] {
		if s.accounts.Creates(accounts.Name{User: d.user, Host: d.host}) {
			continue
		}
		// MySQL looks at the definer, and then finds that it has nothing to create: the event is in the past, and the trigger follows none.
		trial := fmt.Sprintf("CREATE DEFINER = %s EVENT %s ON SCHEDULE AT '2001-01-01' ON COMPLETION NOT PRESERVE DO DO 0",
			d, model.Name{Schema: d.object.Name.Schema, Table: "binraft_trial"}.Quoted())
		if !s.server.account.Has("EVENT", grants.Schema(d.object.Name.Schema)) {
			if d.object.Kind != "trigger" || !d.carried {
				continue
			}
			trial = fmt.Sprintf("CREATE DEFINER = %s TRIGGER %s BEFORE INSERT ON %s FOR EACH ROW FOLLOWS binraft_absent DO 0", d, d.object.Name.Quoted(), tableOf(d.object).Quoted())
		}
		if err := conn.Exec(trial); client.Retryable(err) && !isBusy(err) {
			return err
		}
		notes, err := conn.Query("SHOW WARNINGS")
		if err != nil {
			return err
		}
		for _, note := range notes {
			denied := note["code"] == fmt.Sprint(mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR)
			if note["code"] == fmt.Sprint(mysql.ER_NO_SUCH_USER) || denied && strings.Contains(note["message"], "ALLOW_NONEXISTENT_DEFINER") {
				if !v.noteIfLeftOut(d.object) {
					v.refuseMissing(s, d.object, fmt.Sprintf("its definer %s does not exist there; create that account, with its grants, as --accounts does if it has some on the job's schemas", d))
				}
			} else if denied && d.carried && strings.Contains(note["message"], systemDefiner.Privilege) {
				v.report.Missing(s.server.account, systemDefiner)
			}
		}
	}
	return nil
}
