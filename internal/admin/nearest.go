package admin

import "strings"

// Nearest returns the choice that a mistyped name most likely meant, or "" if
// there are no choices.
func Nearest(name string, choices []string) string {
	name = strings.ToLower(name[:min(len(name), maxMemberName)])
	best, bestDistance := "", 0
	for _, choice := range choices {
		distance := 2 * editDistance(name, choice)
		if len(name) >= 3 && strings.Contains(choice, name) {
			distance = min(distance, 3) // "password" means mysql_password, however much is missing
		}
		if best == "" || distance < bestDistance {
			best, bestDistance = choice, distance
		}
	}
	return best
}

// editDistance counts the insertions, deletions and replacements from a to b.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			replace := diagonal
			if a[i] != b[j] {
				replace++
			}
			diagonal = row[j+1]
			row[j+1] = min(replace, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
