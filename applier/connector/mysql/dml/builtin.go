package dml

import (
	"strings"

	"binraft/internal/mysql/sqllex"
)

// builtIn has words that stand before a parenthesis without calling a stored function, in every version of MySQL: keywords,
// and functions of the server, which win over a stored one of their name. One that is missing matters only to an account
// that cannot list routines. Those such as NOW are not the server's if a space follows, so isBuiltIn has them apart.
const builtIn = " abs acos addtime aes_decrypt aes_encrypt against all and any as ascii asin atan atan2 avg between bigint bin binary bit bit_count " +
	"bit_length by case ceil ceiling char char_length character character_length charset coalesce collation compress concat concat_ws " +
	"connection_id conv convert convert_tz cos crc32 current_date current_time current_timestamp current_user database date date_format " +
	"datediff datetime day dayname dayofmonth dayofweek dayofyear decimal default degrees distinct div double else elseif elt enum exists " +
	"exp export_set field find_in_set float floor format found_rows from_base64 from_days from_unixtime greatest hex hour if ifnull in index " +
	"inet6_aton inet6_ntoa inet_aton inet_ntoa insert instr int integer interval isnull json_array json_array_append json_contains " +
	"json_extract json_insert json_keys json_length json_merge json_object json_quote json_remove json_replace json_set json_type " +
	"json_unquote json_valid last_day last_insert_id lcase least left length like ln localtime localtimestamp locate log log10 log2 lower " +
	"lpad ltrim make_set makedate maketime match md5 microsecond minute mod month monthname name_const not nullif numeric oct octet_length or " +
	"ord partition pi point pow power quarter quote radians rand random_bytes regexp repeat replace return reverse right rlike round row " +
	"row_count rpad rtrim schema sec_to_time second sha sha1 sha2 sign sin sleep smallint some soundex space sqrt st_asbinary st_astext " +
	"st_geomfromtext st_geomfromwkb str_to_date strcmp substring_index subtime tan then time time_format time_to_sec timediff timestamp " +
	"timestampadd timestampdiff tinyint to_base64 to_days to_seconds truncate ucase uncompress unhex unix_timestamp upper user using " +
	"utc_date utc_time utc_timestamp uuid uuid_short value varbinary varchar version week weekday weekofyear weight_string when while xor " +
	"year yearweek "

// isBuiltIn takes a name, and the parenthesis that follows it.
func isBuiltIn(name, parenthesis sqllex.Token) bool {
	if name.Kind != sqllex.Word {
		return false
	}
	return strings.Contains(builtIn, " "+strings.ToLower(name.Text)+" ") || !parenthesis.Spaced && name.Is("ADDDATE", "BIT_AND", "BIT_OR", "BIT_XOR",
		"CAST", "COUNT", "CURDATE", "CURTIME", "DATE_ADD", "DATE_SUB", "EXTRACT", "GROUP_CONCAT", "MAX", "MID", "MIN", "NOW", "POSITION",
		"STD", "STDDEV", "SUBDATE", "SUBSTR", "SUBSTRING", "SUM", "SYSDATE", "TRIM", "VARIANCE")
}
