package batch_test

import (
	"strings"
	"testing"

	"example.com/sheaf/batch"
)

func TestQuoteCutsBetweenCharacters(t *testing.T) {
	if got, want := batch.Quote("\n"+strings.Repeat("é", 50)), `"\n`+strings.Repeat("é", 39)+`"…`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
