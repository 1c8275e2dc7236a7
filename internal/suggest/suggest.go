// Package suggest finds the word that a user most likely meant to type, for error messages.
package suggest

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxCompared bounds the work on a name of any length.
const maxCompared = 64

// Nearest returns the choice that a mistyped name most likely meant, or "" if
// there are no choices.
func Nearest(name string, choices []string) string {
	name = strings.ToLower(name[:min(len(name), maxCompared)])
	best, bestDistance := "", 0
	for _, choice := range choices {
		distance := 2 * levenshtein.ComputeDistance(name, choice)
		if len(name) >= 3 && strings.Contains(choice, name) {
			distance = min(distance, 3) // "password" means mysql_password, however much is missing
		}
		if best == "" || distance < bestDistance {
			best, bestDistance = choice, distance
		}
	}
	return best
}
