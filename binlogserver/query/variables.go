package query

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
)

type scope uint8

const (
	anyScope scope = iota
	globalScope
	sessionScope
)

// traits describe a system variable. One with none of them is a text that has
// a global value and that a session may set.
type traits uint8

const (
	numeric     traits = 1 << iota
	toggle             // SELECT gives 1 or 0, SHOW gives ON or OFF
	globalOnly         // it has no session value
	sessionOnly        // it has no global value
	readOnly
	fixed // it describes the member, so the source's value does not apply
)

type variable struct {
	traits  traits
	initial string // "" also where ownValue supplies it
}

func (v variable) is(t traits) bool { return v.traits&t != 0 }

// systemVariables is never written to. It must have no rpl_semi_sync_ names: a
// replica that can read one expects semi-sync headers in the stream.
var systemVariables = map[string]variable{
	"auto_increment_increment":        {numeric, "1"},
	"auto_increment_offset":           {numeric, "1"},
	"autocommit":                      {toggle, "1"},
	"binlog_checksum":                 {globalOnly | fixed, ""},
	"binlog_format":                   {0, "ROW"},
	"binlog_row_image":                {0, "FULL"},
	"binlog_row_metadata":             {globalOnly, "MINIMAL"},
	"binlog_row_value_options":        {0, ""},
	"binlog_rows_query_log_events":    {toggle, "0"},
	"binlog_transaction_compression":  {toggle, "0"},
	"character_set_client":            {0, "utf8mb4"},
	"character_set_connection":        {0, "utf8mb4"},
	"character_set_database":          {0, "utf8mb4"},
	"character_set_filesystem":        {0, "binary"},
	"character_set_results":           {0, "utf8mb4"},
	"character_set_server":            {0, "utf8mb4"},
	"character_set_system":            {globalOnly | readOnly, "utf8mb3"},
	"collation_connection":            {0, "utf8mb4_general_ci"},
	"collation_database":              {0, "utf8mb4_general_ci"},
	"collation_server":                {0, "utf8mb4_general_ci"},
	"enforce_gtid_consistency":        {globalOnly | fixed, "ON"},
	"foreign_key_checks":              {toggle, "1"},
	"group_concat_max_len":            {numeric, "1024"},
	"gtid_executed":                   {globalOnly | readOnly | fixed, ""},
	"gtid_mode":                       {globalOnly | fixed, "ON"},
	"gtid_owned":                      {readOnly | fixed, ""},
	"gtid_purged":                     {globalOnly | fixed, ""},
	"hostname":                        {globalOnly | readOnly | fixed, ""},
	"information_schema_stats_expiry": {numeric, "86400"},
	"init_connect":                    {globalOnly | fixed, ""},
	"innodb_lock_wait_timeout":        {numeric, "50"},
	"interactive_timeout":             {numeric, "28800"},
	"license":                         {globalOnly | readOnly | fixed, ""},
	"lock_wait_timeout":               {numeric, "31536000"},
	"log_bin":                         {toggle | globalOnly | readOnly | fixed, "1"},
	"log_replica_updates":             {toggle | globalOnly | readOnly | fixed, "1"},
	"log_slave_updates":               {toggle | globalOnly | readOnly | fixed, "1"},
	"lower_case_table_names":          {numeric | globalOnly | readOnly, "0"},
	"max_allowed_packet":              {numeric | readOnly | fixed, ""},
	"max_connections":                 {numeric | globalOnly | fixed, ""},
	"max_execution_time":              {numeric, "0"},
	"net_buffer_length":               {numeric | readOnly, "16384"},
	"net_read_timeout":                {numeric, "30"},
	"net_write_timeout":               {numeric, "60"},
	"performance_schema":              {toggle | globalOnly | readOnly | fixed, "0"},
	"port":                            {numeric | globalOnly | readOnly | fixed, ""},
	"protocol_version":                {numeric | globalOnly | readOnly | fixed, "10"},
	"pseudo_thread_id":                {numeric | sessionOnly | fixed, ""},
	"query_cache_size":                {numeric | globalOnly | fixed, "0"},
	"query_cache_type":                {fixed, "OFF"},
	"read_only":                       {toggle | globalOnly | fixed, "1"},
	"server_id":                       {numeric | globalOnly | fixed, ""},
	"server_uuid":                     {globalOnly | readOnly | fixed, ""},
	"session_track_gtids":             {0, "OFF"},
	"session_track_schema":            {toggle, "0"},
	"session_track_state_change":      {toggle, "0"},
	"session_track_system_variables":  {0, ""},
	"session_track_transaction_info":  {0, "OFF"},
	"socket":                          {globalOnly | readOnly | fixed, ""},
	"sql_auto_is_null":                {toggle, "0"},
	"sql_log_bin":                     {toggle | sessionOnly, "1"},
	"sql_mode":                        {0, "ONLY_FULL_GROUP_BY,STRICT_TRANS_TABLES,NO_ZERO_IN_DATE,NO_ZERO_DATE,ERROR_FOR_DIVISION_BY_ZERO,NO_ENGINE_SUBSTITUTION"},
	"sql_notes":                       {toggle, "1"},
	"sql_quote_show_create":           {toggle, "1"},
	"sql_safe_updates":                {toggle, "0"},
	"sql_select_limit":                {numeric, "18446744073709551615"},
	"max_join_size":                   {numeric, "18446744073709551615"},
	"super_read_only":                 {toggle | globalOnly | fixed, "1"},
	"system_time_zone":                {globalOnly | readOnly, ""},
	"time_zone":                       {0, "SYSTEM"},
	"transaction_isolation":           {0, "REPEATABLE-READ"},
	"transaction_read_only":           {toggle, "0"},
	"tx_isolation":                    {0, ""},
	"tx_read_only":                    {toggle, ""},
	"unique_checks":                   {toggle, "1"},
	"version":                         {globalOnly | readOnly | fixed, ""},
	"version_comment":                 {globalOnly | readOnly | fixed, "binraft binlog server"},
	"wait_timeout":                    {numeric, "28800"},
}

// currentName maps the names of MySQL 5.7, which the parser also uses for SET
// TRANSACTION, to the ones that the values are kept under.
func currentName(name string) string {
	switch name {
	case "tx_isolation", "tx_isolation_one_shot":
		return "transaction_isolation"
	case "tx_read_only":
		return "transaction_read_only"
	}
	return name
}

func (st *statement) findVariable(name string) (variable, error) {
	if v, ok := systemVariables[name]; ok {
		return v, nil
	}
	if _, ok := st.server.SourceVariables[name]; ok && !strings.HasPrefix(name, "rpl_semi_sync") {
		return variable{traits: globalOnly}, nil
	}
	return variable{}, errorf(mysql.ER_UNKNOWN_SYSTEM_VARIABLE, "Unknown system variable '%s'", brief(name))
}

// variableNames lists, in order, the variables that SHOW gives for a scope.
func (st *statement) variableNames(in scope) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(systemVariables)), maps.Keys(st.server.SourceVariables))
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		v, err := st.findVariable(name)
		return err != nil || in == globalScope && v.is(sessionOnly)
	})
}

// systemVariable reads a variable by its lower-case name.
func (st *statement) systemVariable(name string, in scope) (value, error) {
	name = currentName(name)
	v, err := st.findVariable(name)
	switch {
	case err != nil:
		return null, err
	case in == sessionScope && v.is(globalOnly):
		return null, mysql.NewDefaultError(mysql.ER_INCORRECT_GLOBAL_LOCAL_VAR, name, "GLOBAL")
	case in == globalScope && v.is(sessionOnly):
		return null, mysql.NewDefaultError(mysql.ER_INCORRECT_GLOBAL_LOCAL_VAR, name, "SESSION")
	}
	if setting, ok := st.settings[name]; ok && in != globalScope {
		return setting, nil
	}
	return st.globalValue(name, v)
}

func (st *statement) globalValue(name string, v variable) (value, error) {
	s, fromSource := st.server.SourceVariables[name]
	if !fromSource || v.is(fixed) {
		var err error
		if s, err = st.ownValue(name, v); err != nil {
			return null, err
		}
	}
	if v.is(toggle) {
		return boolean(s == "1" || strings.EqualFold(s, "ON")), nil
	}
	if n, err := strconv.ParseUint(s, 10, 64); err == nil && v.is(numeric) {
		return unsigned(n), nil
	}
	return text(s), nil
}

func (st *statement) ownValue(name string, v variable) (string, error) {
	switch name {
	case "binlog_checksum":
		if st.server.Checksum {
			return "CRC32", nil
		}
		return "NONE", nil
	case "gtid_executed":
		position, err := st.logPosition()
		return position.Executed.MySQLString(), err
	case "gtid_purged":
		purged, err := st.backend.Purged()
		return purged.MySQLString(), err
	case "hostname":
		return st.server.Hostname, nil
	case "max_allowed_packet":
		return strconv.Itoa(st.server.MaxPacket), nil
	case "max_connections":
		return strconv.Itoa(st.server.MaxConnections), nil
	case "port":
		return strconv.Itoa(st.server.Port), nil
	case "pseudo_thread_id":
		return unsigned(st.client.ID).text, nil
	case "server_id":
		return unsigned(st.server.ID).text, nil
	case "server_uuid":
		return st.server.UUID.String(), nil
	case "system_time_zone":
		zone, _ := st.now.Zone()
		return zone, nil
	case "version":
		return st.server.Version, nil
	}
	return v.initial, nil
}
