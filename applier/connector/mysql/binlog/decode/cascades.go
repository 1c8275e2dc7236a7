package decode

import (
	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/fields"
)

// MayCascade tells, without a definition, a rows event of updates or deletes whose cascades the log lacks.
func MayCascade(t binlog.Type, body []byte) (cascades, deletes bool) {
	in := fields.Reader{Rest: body}
	in.Take(tableIDSize)
	return t != writeV1 && t != writeV2 && in.Fixed(2)&(noForeignKeyChecks|cascadesLogged) == 0, t == deleteV1 || t == deleteV2
}
