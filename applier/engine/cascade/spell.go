package cascade

import (
	"binraft/applier/endpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/model"
)

// Spell returns keys in some columns of a mapping's Shape as an endpoint.Search on a shard asks for them.
func Spell(router *pipeline.Router, m *pipeline.Mapping, to *pipeline.Shard, columns []int, keys []model.Row) ([]model.Row, error) {
	if to.URL.Can.Dialect == endpoint.MySQLDialect {
		return keys, nil
	}
	return newComparer(router.Sources[m.Source].Rules, m.Shape, columns).respell(keys)
}
