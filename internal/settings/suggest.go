package settings

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

const (
	longestSuggestible = 100
	mostTypos          = 4
)

// DidYouMean returns the end of a message that offers the known name nearest
// to a misspelt one, or "" when none is near.
func DidYouMean(name string, known []string) string {
	if len(name) > longestSuggestible {
		return ""
	}
	name = plainSpelling(name)
	best, bestDistance := "", min(len(name)/4+1, mostTypos)+1
	for _, candidate := range known {
		distance := levenshtein.ComputeDistance(name, plainSpelling(candidate))
		if distance < bestDistance || distance == bestDistance && candidate < best {
			best, bestDistance = candidate, distance
		}
	}
	if best == "" {
		return ""
	}
	return "; did you mean " + best + "?"
}

var separators = strings.NewReplacer("_", ".", "-", ".")

func plainSpelling(name string) string { return separators.Replace(strings.ToLower(name)) }
