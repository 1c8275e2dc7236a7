package accounts

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sqllex"
)

// login is an account's row of mysql.user: all that CREATE USER says. It has the password's hash, so it prints as nothing.
type login struct {
	row        client.Row
	attributes struct {
		Restrictions []struct {
			Database   string
			Privileges []string
		}
		// Secondary is the hash that RETAIN CURRENT PASSWORD has kept.
		Secondary string `json:"additional_password"`
		Locking   *struct {
			Attempts int `json:"failed_login_attempts"`
			Days     int `json:"password_lock_time_days"`
		} `json:"Password_locking"`
		Metadata json.RawMessage   `json:"metadata"`
		Factors  []json.RawMessage `json:"multi_factor_authentication"`
	}
}

func (login) String() string { return "" }

func readLogin(row client.Row) login {
	l := login{row: row}
	_ = json.Unmarshal([]byte(row["user_attributes"]), &l.attributes) // most accounts have none
	return l
}

// pluginOn returns the plugin that the login gets on a target, or "" if that lacks it. No password is no password under any plugin that takes one.
func (l login) pluginOn(target *Book) string {
	byPassword := []string{"caching_sha2_password", "mysql_native_password", "sha256_password"}
	if own := l.row["plugin"]; target.plugins[own] {
		return own
	} else if l.row["hash"] == "" && l.attributes.Secondary == "" && slices.Contains(byPassword, own) {
		for _, other := range byPassword {
			if target.plugins[other] {
				return other
			}
		}
	}
	return ""
}

// whyNotOn says why a target cannot have the login, and what would mend that, or returns "".
func (l login) whyNotOn(target *Book) string {
	const byHand = "create it there yourself"
	switch plugin := l.row["plugin"]; {
	case l.attributes.Factors != nil:
		return "it logs in with several factors: " + byHand
	case l.attributes.Secondary != "" && !client.VersionAtLeast(target.version, 8, 0, 14):
		return "it has two passwords, and the target can keep only one: ALTER USER … DISCARD OLD PASSWORD on the source, or " + byHand
	case l.pluginOn(target) != "":
		return ""
	case plugin == "mysql_native_password" && client.VersionAtLeast(target.version, 9, 0, 0):
		return "its password is for mysql_native_password, which MySQL 9 lacks: " + byHand + ", IDENTIFIED WITH caching_sha2_password BY its password"
	case plugin == "mysql_native_password":
		return "its password is for mysql_native_password, which is off there: restart the target with mysql_native_password=ON, or " +
			byHand + ", IDENTIFIED WITH caching_sha2_password BY its password"
	default:
		return "it logs in with the plugin " + plugin + ", which the target lacks: install that, or " + byHand
	}
}

// createSQL returns the statements that make the login under a name. Those after the first are for what CREATE USER cannot say.
func (l login) createSQL(name Name, target *Book) []string {
	identified := func(hash string) string {
		sql := fmt.Sprintf("%s IDENTIFIED WITH %s", name, sqllex.QuoteString(l.pluginOn(target)))
		if hash == "" {
			return sql
		} else if client.VersionAtLeast(target.version, 8, 0, 17) {
			return sql + " AS " + sqllex.QuoteBytes(hash)
		}
		return sql + " AS " + string(sqllex.AppendString(nil, hash))
	}
	statements := []string{"CREATE USER " + identified(cmp.Or(l.attributes.Secondary, l.row["hash"])) + l.requireSQL() + l.limitSQL() + l.optionSQL(target.version)}
	if l.attributes.Secondary != "" {
		statements = append(statements, "ALTER USER "+identified(l.row["hash"])+" RETAIN CURRENT PASSWORD")
	}
	if l.row["password_expired"] == "Y" {
		statements = append(statements, "ALTER USER "+name.String()+" PASSWORD EXPIRE")
	}
	return statements
}

func (l login) requireSQL() string {
	switch l.row["ssl_type"] {
	case "ANY":
		return " REQUIRE SSL"
	case "X509":
		return " REQUIRE X509"
	case "SPECIFIED":
		var terms []string
		for _, term := range [][2]string{{"CIPHER", "ssl_cipher"}, {"ISSUER", "x509_issuer"}, {"SUBJECT", "x509_subject"}} {
			if value := l.row[term[1]]; value != "" {
				terms = append(terms, term[0]+" "+string(sqllex.AppendString(nil, value)))
			}
		}
		if terms == nil {
			return " REQUIRE X509"
		}
		return " REQUIRE " + strings.Join(terms, " AND ")
	}
	return ""
}

func (l login) limitSQL() string {
	return fmt.Sprintf(" WITH MAX_QUERIES_PER_HOUR %s MAX_UPDATES_PER_HOUR %s MAX_CONNECTIONS_PER_HOUR %s MAX_USER_CONNECTIONS %s",
		l.row["max_questions"], l.row["max_updates"], l.row["max_connections"], l.row["max_user_connections"])
}

// optionSQL leaves out the options that a server of that version does not have.
func (l login) optionSQL(version string) (sql string) {
	has := func(patch int) bool { return client.VersionAtLeast(version, 8, 0, patch) }
	if days := l.row["password_lifetime"]; days == "0" {
		sql += " PASSWORD EXPIRE NEVER"
	} else if days != "" {
		sql += " PASSWORD EXPIRE INTERVAL " + days + " DAY"
	}
	if l.row["account_locked"] == "Y" {
		sql += " ACCOUNT LOCK"
	}
	if count := l.row["password_reuse_history"]; count != "" && has(3) {
		sql += " PASSWORD HISTORY " + count
	}
	if days := l.row["password_reuse_time"]; days != "" && has(3) {
		sql += " PASSWORD REUSE INTERVAL " + days + " DAY"
	}
	if has(13) {
		sql += map[string]string{"Y": " PASSWORD REQUIRE CURRENT", "N": " PASSWORD REQUIRE CURRENT OPTIONAL"}[l.row["password_require_current"]]
	}
	if locking := l.attributes.Locking; locking != nil && has(19) {
		days := fmt.Sprint(locking.Days)
		if locking.Days < 0 {
			days = "UNBOUNDED"
		}
		sql += fmt.Sprintf(" FAILED_LOGIN_ATTEMPTS %d PASSWORD_LOCK_TIME %s", locking.Attempts, days)
	}
	if l.attributes.Metadata != nil && has(21) {
		sql += " ATTRIBUTE " + sqllex.QuoteString(string(l.attributes.Metadata))
	}
	return sql
}
