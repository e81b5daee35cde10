package batch_test

import (
	"strings"
	"testing"

	"example.com/sheaf/batch"
)

var idRangeCases = []struct{ text, want, refusal string }{
	{"7", "7", ""}, {"1-50000", "1-50000", ""}, {"3-3", "3", ""}, {" 1 - 2 ", "1-2", ""}, {"1-2147483647", "1-2147483647", ""},
	{"0", "", "start at 1"}, {"0-5", "", "start at 1"}, {"5-1", "", `write "1-5"`}, {"1-2147483648", "", "exceeds 2147483647"},
	{"", "", "not a job id"}, {"-1", "", "not a job id"}, {"1-", "", "not a job id"}, {"1-2-3", "", "not a job id"},
	{"1,2", "", "not a job id"}, {"99999999999999999999", "", "not a job id"}, {"align", "", `names go in "after"`},
}

func TestParseIDRange(t *testing.T) {
	for _, c := range idRangeCases {
		got, err := batch.ParseIDRange(c.text)
		if err == nil && got.String() != c.want || err != nil && (c.refusal == "" || !strings.Contains(err.Error(), c.refusal)) {
			t.Errorf("%q is %v, %v; want %s%s", c.text, got, err, c.want, c.refusal)
		}
	}
}

func FuzzIDRange(f *testing.F) {
	for _, c := range idRangeCases {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, err := batch.ParseIDRange(text)
		if err != nil {
			return
		}
		if again, err := batch.ParseIDRange(r.String()); r.First < 1 || r.Last < r.First || r.Last > batch.MaxJobID || again != r {
			t.Errorf("%q is %+v, which reads back as %+v, %v", text, r, again, err)
		}
	})
}
