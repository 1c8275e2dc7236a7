//go:build compat

package kafka

func canalReasons() []reason {
	return []reason{{` /(ts|id|gtid|message_id|es):`, ""}}
}

func maxwellReasons() []reason {
	return []reason{{` /(message_id|position|gtid):`, ""}}
}

func debeziumReasons() []reason {
	return []reason{{`/(message_id|source_values|ts_.s|pos|file)[:/]`, ""}}
}
