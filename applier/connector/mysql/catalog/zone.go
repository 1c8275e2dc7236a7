package catalog

import (
	"fmt"
	"strings"
)

// SystemZoneSQL is an expression that gives a server's model.Session.SystemZone.
func SystemZoneSQL() string {
	var offsets []string
	for year := 2005; year <= 2035; year += 10 {
		for _, month := range [...]int{1, 7} {
			offsets = append(offsets, fmt.Sprintf("TIMESTAMPDIFF(MINUTE, '%d-%02d-15 12:00:00', CONVERT_TZ('%[1]d-%02[2]d-15 12:00:00', '+00:00', 'SYSTEM'))", year, month))
		}
	}
	return "CONCAT_WS(',', " + strings.Join(offsets, ", ") + ")"
}
