//go:build compat

package kafka

// docs/compatibility.md lists these for users.

const (
	added      = "we add it, and consumers ignore it"
	ownClock   = "it is the time of sending, or the original has only the second"
	ownPlace   = "it is the transaction's own GTID, and its start in the cluster's log"
	rolledBack = "the original publishes the rows of an XA transaction that is rolled back"
	byTable    = "a statement on several tables has a message for each, so that a consumer of one table runs only its part"
	leftOut    = "the original leaves out some DDL"
	unpadded   = "the original loses the zero bytes that pad a BINARY"
	oddYear    = "the original makes 1900 of the year 0"
	asMySQL    = "we print JSON as MySQL does, and the original loses a value's fraction or type"
)

func canalReasons() []reason {
	return []reason{
		{` /(message_id|source_values/\S+): absent`, added},
		{` /(ts|es):`, ownClock},
		{` /(id|gtid):`, ownPlace},
		{`^shapes.ledger#insert messages: 10, ours 9|^.#xa(commit|rollback)`, rolledBack},
		{`^evolving.parts\w*#rename`, byTable},
		{`^evolving.#query messages: 1, ours 3`, leftOut},
		{`^.ledger#query messages`, "Canal passes on the text of a statement that the log has beside its rows, which no rule could mask"},
		{`^earlier.#query messages`, "Canal starts before the workload"},
		{`/data/0/(padded|fixed):`, unpadded},
		{`^edges.documents#insert /data/0/doc: .*base64`, asMySQL},
		{` /mysqlType/\w+: "[A-Z]`, "Canal spells a type as the statement did, but as we do once it has read it from the server"},
		{` /sqlType/(tiny|small|many|tags|doc):`, "Canal gives all rows of a message the types of one, which vary with the values"},
		{`/(data|old)/0/(exact: "9+\.50+"|price: "0\.0")`, "Canal drops zeros of a decimal's scale"},
		{`^edges.strings\S+ /data/0/(japanese|western):`, "Canal decodes all text as UTF-8"},
		{`^ordinary.everyday#update /old/0/body: null, ours absent`, "Canal takes a NULL that is assigned again for a change"},
		{`^evolving.parts\S+ /pkNames`, "Canal loses the primary key at an ALTER TABLE ... MODIFY"},
		{`^ordinary.unique_only\S+ /pkNames`, "Canal misses the unique key that MySQL makes the primary one"},
		{`^shapes.ledger_copy#create /sql:`, "Canal passes on the START TRANSACTION of CREATE TABLE ... SELECT, which no consumer can run"},
	}
}

func maxwellReasons() []reason {
	return []reason{
		{` /(message_id|source_values/\S+): absent|#table-truncate messages: 0`, added},
		{` /ts:`, ownClock},
		{` /(position|gtid):`, ownPlace},
		{`^evolving.parts\w*#table-alter /sql: "RENAME`, byTable},
		{`^ordinary.pairs#table-alter messages: 1, ours 3`, leftOut},
		{`/data/(padded|fixed):`, unpadded},
		{` /data/y: 1900, ours 0`, oddYear},
		{` /data/doc/0: "2001`, asMySQL},
		{` /data/exact: -1E-30`, "it is the same number"},
		{`o''clock| /data/one: null, ours ""`, "Maxwell keeps a label's doubled quote, and makes NULL of the empty ENUM value"},
		{`^edges.documents#update /data/doc/`, "Maxwell misreads a JSON document that was updated in place"},
		{` /data/(span|clock):`, "Maxwell shifts a TIME by its zone, and wraps it at 24 hours"},
		{` /data/day: "0000-00-00", ours "1999-07-00"`, "Maxwell loses a partial date"},
		{`/padded/signed: true`, "Maxwell misses that ZEROFILL means UNSIGNED"},
	}
}

// debeziumValueReasons hold for a copy too.
func debeziumValueReasons() []reason {
	return []reason{
		{`/(message_id|source_values)\S*: absent`, added},
		{`/ts_.s:`, ownClock},
		{`/source/version: "3`, "it names the program"},
		{`^edges.amounts \S+/large\S*:`, "Debezium wraps a BIGINT UNSIGNED around, where we give that message a wider type"},
		{`/schema/\S+/default: .*, ours absent|^ordinary.everyday /value/payload/\w+/(at|code|day|price|single|size|tiny): .*, ours null`,
			"Kafka Connect puts a schema's default in the place of NULL, so our schemas have none"},
	}
}

func debeziumReasons() []reason {
	return append(debeziumValueReasons(), []reason{
		{`/source/(file|pos|row):`, ownPlace},
		{`^shapes.ledger messages: 13, ours 12`, rolledBack},
		{`^evolving.parts\S*#rename`, byTable},
		{`^evolving.null#create messages`, leftOut},
		{`^ordinary.(pairs)?#(create|drop) messages`, "Debezium names no table for CREATE INDEX and DROP INDEX"},
		{`^.null#set messages`, "Debezium's first message has the server's character set"},
		{`/y: 1900, ours 0`, oddYear},
		{`/payload/\w+/doc:`, asMySQL + "; in a snapshot it too prints it so"},
		{`^ordinary.everyday\S* \S+/flag\S*:`, "Debezium makes a boolean of a column only if it has seen its DDL, and then loses values above 1"},
		{`/instant: "1970-01-01T00:00:00.0000Z", ours null`, "Debezium makes a real time of the zero TIMESTAMP"},
		{`/at/defaultValueExpression: "1970`, "Debezium makes the epoch of CURRENT_TIMESTAMP"},
		{`^evolving.parts_old /key`, "Debezium's truncate has no key, which a compacted topic refuses"},
		{`^ordering.readings messages: 9, ours 7`, "Debezium sends tombstones without a key"},
		{`^ordinary.pairs /headers`, "Debezium's own JDBC sink fails at a header with a key of several columns"},
	}...)
}

func snapshotReasons() []reason {
	return append(debeziumValueReasons(), []reason{
		{`/source/(file|pos):`, ownPlace},
		{`/source/snapshot: "(first|last)\w*", ours "true"`, "tables are copied in parallel, so no row is the first or the last"},
		{`^ordering.seats /(key/payload|value/payload/after)/`, "Debezium reads in the order of whichever index MySQL picks"},
		{`/single: 3.40282E38`, "Debezium's snapshot rounds a FLOAT to six digits"},
		{`/y: 2000, ours 0`, "Debezium's snapshot makes 2000 of the year 0"},
		{`/(instant|fine): "\S+Z", ours "\S+0Z"`, "Debezium's snapshot drops zeros of a fraction, which its changes keep"},
		{`#\w+ messages: \d+, ours 0`, "a copy sends no DDL"},
	}...)
}
