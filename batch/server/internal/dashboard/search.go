package dashboard

import (
	"slices"
	"strings"

	"example.com/sheaf/batch"
)

// search runs what was typed into a search box, and returns what find gave last. KEY=VALUE looks
// for an attribute, and other text for a part of a name or of an attribute. If KEY=VALUE finds
// nothing it is tried as text too, since a sweep's jobs have names such as "rate=0.1".
func search[Page any](text string, find func(batch.Search) (page Page, n int, err error)) (Page, error) {
	name, value, isPair := strings.Cut(text, "=")
	if isPair && name != "" {
		page, n, err := find(batch.Search{Attributes: []batch.Var{{Name: name, Value: value}}})
		if err != nil || n > 0 {
			return page, err
		}
	}
	page, _, err := find(batch.Search{Text: text})
	return page, err
}

// wantedStates reads ?state= in any letter case. It writes the usual spelling back, so that the
// page's menu shows it as selected.
func wantedStates[S ~string](c *call, known []S) []S {
	text := c.text("state")
	if text == "" {
		return nil
	}
	i := slices.IndexFunc(known, func(state S) bool { return strings.EqualFold(string(state), text) })
	if i < 0 {
		c.faults.Addf("/state", "must be one of %v, not %s", known, batch.Quote(text))
		return nil
	}
	c.values.Set("state", string(known[i]))
	return known[i : i+1]
}
