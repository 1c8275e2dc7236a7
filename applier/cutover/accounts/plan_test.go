package accounts

import (
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/model"
	"binraft/internal/mysql/client"
)

var app = Name{"app", "%"}

// bookWith has the account app with some grants, or no account without any.
func bookWith(version string, granted grantSet) *Book {
	b := &Book{version: version, accounts: map[Name]*account{}, plugins: map[string]bool{"caching_sha2_password": true}}
	if granted != nil {
		b.accounts[app] = &account{Name: app, granted: granted, revoked: grantSet{}}
	}
	return b
}

func moved(schema, table, toSchema, toTable string) Object {
	return Object{From: model.Name{Schema: schema, Table: table}, To: model.Name{Schema: toSchema, Table: toTable}}
}

func statementsOf(p *Plan) (all []string) {
	for _, c := range p.changes {
		all = append(all, p.grantSQL(c)...)
	}
	return all
}

func TestGrantsFollowTheRules(t *testing.T) {
	reads, writes := privileges{"SELECT": true}, privileges{"INSERT": true}
	for name, test := range map[string]struct {
		granted          grantSet
		schemas          map[string]string
		objects          []Object
		carried, tooWide []string
	}{
		"a shard's schema": {grantSet{{schema: "shop"}: reads}, map[string]string{"shop": "shop_0"}, []Object{moved("shop", "t", "shop_0", "t")},
			[]string{"GRANT SELECT ON `shop\\_0`.* TO 'app'@'%'"}, nil},
		"the most specific pattern": {grantSet{{schema: "s%"}: reads, {schema: "sho%"}: writes}, map[string]string{"shop": "shop"}, nil,
			[]string{"GRANT INSERT ON `shop`.* TO 'app'@'%'"}, nil},
		"a table that leaves its schema": {grantSet{{schema: "shop"}: reads}, map[string]string{"shop": ""}, []Object{moved("shop", "t", "billing", "u")},
			[]string{"GRANT SELECT ON `billing`.`u` TO 'app'@'%'"}, nil},
		"a table outside the job": {grantSet{{schema: "shop", name: "other"}: reads}, map[string]string{"shop": "shop"}, []Object{moved("shop", "t", "shop", "t")}, nil, nil},
		"schemas that merge": {grantSet{{schema: "a"}: reads}, map[string]string{"a": "all", "b": "all"}, []Object{moved("a", "t", "all", "t"), moved("b", "u", "all", "u")},
			[]string{"GRANT SELECT ON `all`.`t` TO 'app'@'%'"}, nil},
		"tables that merge": {grantSet{{schema: "a"}: {"SELECT": true, "INSERT": true}, {schema: "b", name: "t"}: reads}, map[string]string{"a": "all", "b": "all"},
			[]Object{moved("a", "t", "all", "t"), moved("b", "t", "all", "t")}, []string{"GRANT SELECT ON `all`.* TO 'app'@'%'", "GRANT SELECT ON `all`.`t` TO 'app'@'%'"}, []string{"INSERT ON `all`.`t`"}},
		"a column of one of them": {grantSet{{schema: "a", name: "t", column: "v"}: reads}, map[string]string{"a": "all", "b": "all"},
			[]Object{moved("a", "t", "all", "t"), moved("b", "t", "all", "t")}, nil, []string{"SELECT (`v`) ON `all`.`t`"}},
	} {
		plan := Compare([]*Source{{Book: bookWith("8.4.2", test.granted), Schemas: test.schemas, Objects: test.objects}}, bookWith("8.4.2", nil), "db2", nil)
		require.Equal(t, test.carried, statementsOf(plan), name)
		require.Equal(t, test.tooWide, plan.translations[app].tooWide.clauses(), name)
	}
}

func TestWhatIsOnlyListed(t *testing.T) {
	compare := func(from, to *Book) *Plan {
		return Compare([]*Source{{Book: from, Schemas: map[string]string{"shop": "shop"}}}, to, "db2", nil)
	}
	global := bookWith("8.4.2", grantSet{{}: {"SELECT": true, "DELETE": true}})
	global.accounts[app].revoked.add(object{schema: "shop"}, "DELETE")
	plan := compare(global, bookWith("8.4.2", nil))
	require.Empty(t, plan.Gaps())
	require.Equal(t, "'app'@'%' is not on db2, and has SELECT ON *.* (global privileges are not carried)", plan.Left[0].String())
	require.Empty(t, compare(global, bookWith("8.4.2", grantSet{{schema: "shop"}: {"SELECT": true}})).Left, "it has that on the job's schemas")
	global.accounts[app].revoked.add(object{schema: "shop"}, "SELECT")
	require.Empty(t, compare(global, bookWith("8.4.2", nil)).Left, "it does not reach them")

	plain, system := bookWith("8.4.2", grantSet{{schema: "shop"}: {"SELECT": true}}), bookWith("8.4.2", grantSet{{}: {"SYSTEM_USER": true}, {schema: "shop"}: {"INSERT": true}})
	for _, plan := range []*Plan{compare(system, bookWith("8.4.2", nil)), compare(plain, system)} {
		require.Empty(t, plan.Gaps())
		require.Equal(t, "a system account is not carried", plan.Left[0].Reason)
	}
}

func TestAPluginThatTheTargetLacks(t *testing.T) {
	native := readLogin(client.Row{"plugin": "mysql_native_password", "hash": "*0123"})
	require.Contains(t, native.whyNotOn(bookWith("8.4.2", nil)), "mysql_native_password=ON")
	require.Contains(t, native.whyNotOn(bookWith("9.6.0", nil)), "MySQL 9 lacks")
	require.Empty(t, readLogin(client.Row{"plugin": "mysql_native_password"}).whyNotOn(bookWith("8.4.2", nil)), "it has no password")
	require.Contains(t, readLogin(client.Row{"plugin": "auth_socket"}).whyNotOn(bookWith("8.4.2", nil)), "auth_socket")
}
