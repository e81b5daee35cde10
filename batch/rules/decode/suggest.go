package decode

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// misplaced says where fields belong that people often put one level too high. A hint applies in an object
// that has the field named by beside.
var misplaced = map[string]struct{ beside, hint string }{
	"cpu":     {"resources", `"cpu" belongs in "resources"`},
	"memory":  {"resources", `"memory" belongs in "resources"`},
	"storage": {"resources", `"storage" belongs in "resources"`},
	"gpu":     {"resources", `"gpu" belongs in "resources"`},
	"pool":    {"resources", `"pool" belongs in "resources"`},
	"command": {"jobs", `a job belongs in "jobs", as in {"jobs": [{"command": …}]}`},
}

// suggest names the known field nearest to a mistyped one, or lists them if none is near.
func suggest(name string, known []string) string {
	if m, ok := misplaced[name]; ok && slices.Contains(known, m.beside) {
		return m.hint
	}
	slices.Sort(known)
	typed := strings.ToLower(name[:min(len(name), 64)])
	nearest := ""
	least := max(2, len(typed)/2) + 1 // A field that is this far away, or further, is not suggested.
	for _, candidate := range known {
		distance := levenshtein.ComputeDistance(typed, candidate)
		if len(typed) >= 3 && (strings.HasPrefix(candidate, typed) || strings.HasPrefix(typed, candidate)) {
			distance = min(distance, 2)
		}
		if distance == 2 && haveSameLetters(typed, candidate) {
			distance = 1 // Two swapped letters are one mistake.
		}
		if distance < least {
			nearest, least = candidate, distance
		}
	}
	if nearest == "" {
		return "the fields here are " + strings.Join(known, ", ")
	}
	return `did you mean "` + nearest + `"?`
}

func haveSameLetters(a, b string) bool {
	return slices.Equal(slices.Sorted(slices.Values([]byte(a))), slices.Sorted(slices.Values([]byte(b))))
}
