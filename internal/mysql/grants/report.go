package grants

import (
	"fmt"
	"slices"
	"strings"

	"binraft/internal/mysql/client"
)

// Report collects what a preflight finds. The zero value is ready for use, by one goroutine at a time.
type Report struct {
	problems []string
	missing  []*missingGrants
	// permanent tells that some problem will not go away by itself.
	permanent bool
}

// missingGrants is the needs that one account does not meet.
type missingGrants struct {
	account *Account
	needs   []Need
}

// Check reads the connection's account and records the needs that it does not meet.
// It returns the account, or nil if that could not be read, which is recorded too.
func (r *Report) Check(conn Conn, needs ...Need) *Account {
	account, err := Read(conn)
	r.Note(err)
	r.Require(account, needs...)
	return account
}

// Require records the needs that the account does not meet, and tells whether it meets all. A nil account meets none, and nothing is recorded for it.
func (r *Report) Require(account *Account, needs ...Need) bool {
	if account == nil {
		return false
	}
	unmet := slices.DeleteFunc(slices.Clone(needs), account.Meets)
	r.Missing(account, unmet...)
	return len(unmet) == 0
}

// Missing records needs as not met, whatever the account's grants say. It is for a statement that the server has denied.
func (r *Report) Missing(account *Account, needs ...Need) {
	if len(needs) == 0 {
		return
	}
	at := slices.IndexFunc(r.missing, func(l *missingGrants) bool { return l.account.Addr == account.Addr && l.account.Name == account.Name })
	if at < 0 {
		at, r.missing = len(r.missing), append(r.missing, &missingGrants{account: account})
	}
	for _, need := range needs {
		need, _ = need.forVersion(account.version)
		r.missing[at].needs = append(r.missing[at].needs, need)
	}
	r.permanent = true
}

// Refuse records a problem other than a privilege. The text names the cause and the fix.
func (r *Report) Refuse(format string, args ...any) {
	r.add(fmt.Sprintf(format, args...))
	r.permanent = true
}

// Note records an error, if any, that kept a check from being completed.
func (r *Report) Note(err error) {
	r.NoteRetryable(err)
	r.permanent = r.permanent || err != nil && !client.Retryable(err)
}

// NoteRetryable is Note for an error that the caller knows may go away by itself.
func (r *Report) NoteRetryable(err error) {
	if err != nil {
		r.add(err.Error())
	}
}

func (r *Report) add(problem string) {
	if !slices.Contains(r.problems, problem) {
		r.problems = append(r.problems, problem)
	}
}

// Empty tells that nothing was found.
func (r *Report) Empty() bool { return len(r.problems)+len(r.missing) == 0 }

// Retryable tells that all that was found may go away by itself, as a lost connection does.
func (r *Report) Retryable() bool { return !r.Empty() && !r.permanent }

// Err returns all that was found, or nil. Its text starts with a new line, so as to follow a heading:
// fmt.Errorf("the job cannot start:%w", err). Each GRANT statement has a line to itself.
func (r *Report) Err() error {
	if r.Empty() {
		return nil
	}
	problems := slices.Clone(r.problems)
	for _, l := range r.missing {
		problems = append(problems, l.String())
	}
	return fmt.Errorf("\n- %s", strings.Join(problems, "\n- "))
}

// String lists the reasons and then the statements.
func (l *missingGrants) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s on %s lacks privileges:", l.account.Name, l.account.Addr)
	reasons, byReason := group(l.needs, func(n Need) string { return n.Reason })
	for _, reason := range reasons {
		privileges, _ := group(byReason[reason], func(n Need) string { return n.Privilege })
		objects, _ := group(byReason[reason], func(n Need) string { return n.On.String() })
		fmt.Fprintf(&text, "\n    %s on %s, %s", strings.Join(privileges, ", "), Some(objects), reason)
	}
	if l.account.hasRoles {
		fmt.Fprintf(&text, "\n  If one of its roles has them, make that active with SET DEFAULT ROLE ALL TO %s.", l.account.Name)
	}
	fmt.Fprintf(&text, "\n  To grant them, run on %s:", l.account.Addr)
	for _, statement := range l.account.statements(l.needs) {
		text.WriteString("\n    " + statement)
	}
	return text.String()
}

// GrantsFor returns the GRANT statements for the needs that the account does not meet.
func (a *Account) GrantsFor(needs ...Need) []string {
	unmet := slices.DeleteFunc(slices.Clone(needs), a.Meets)
	for i := range unmet {
		unmet[i], _ = unmet[i].forVersion(a.version)
	}
	return a.statements(unmet)
}

func (a *Account) statements(needs []Need) (statements []string) {
	objects, byObject := group(needs, func(n Need) Object { return n.On })
	for _, on := range objects {
		privileges, _ := group(byObject[on], func(n Need) string { return n.Privilege })
		named, repeated := a.grantOn(on)
		privileges, _ = group(append(privileges, repeated...), func(privilege string) string { return privilege })
		if slices.Contains(privileges, all) {
			privileges = []string{all}
		}
		for _, object := range named {
			statements = append(statements, fmt.Sprintf("GRANT %s ON %s TO %s;", strings.Join(privileges, ", "), object, a.Name))
		}
	}
	return statements
}

// group returns the keys in the order in which they first appear, and the items of each.
func group[T any, K comparable](items []T, key func(T) K) (keys []K, groups map[K][]T) {
	groups = map[K][]T{}
	for _, item := range items {
		k := key(item)
		if groups[k] == nil {
			keys = append(keys, k)
		}
		groups[k] = append(groups[k], item)
	}
	return keys, groups
}

// Some lists the first few of what may be thousands of names.
func Some(names []string) string {
	const shown = 10
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

// LacksPrivileges tells whether some account is missing a privilege.
func (r *Report) LacksPrivileges() bool { return len(r.missing) > 0 }
