package plan_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
)

func TestOrder(t *testing.T) {
	for _, c := range []struct {
		name, body string
		want       batch.Names
	}{
		{"as sent", jobs(`"name":"b"`, ``, `"attributes":{"name":"a"}`), batch.Names{"b": "1", "a": "3"}},
		{"only the waiter moves", jobs(`"name":"a","after":["c"]`, `"name":"b"`, `"name":"c"`, `"name":"d"`), batch.Names{"b": "1", "c": "2", "a": "3", "d": "4"}},
		{"a chain backwards", jobs(`"name":"c","after":["b"]`, `"name":"b","after":["a"]`, `"name":"a"`), batch.Names{"a": "1", "b": "2", "c": "3"}},
		{"behind every bearer", jobs(`"name":"a"`, `"name":"z","after":["a"]`, ``, `"name":"a","array":{"count":2}`), batch.Names{"a": "1,3-4", "z": "5"}},
		{"after_each", jobs(`"name":"b","after_each":["a"],"array":{"count":2}`, `"name":"a","array":{"count":2}`), batch.Names{"a": "1-2", "b": "3-4"}},
		{"named by items", jobs(`"name":"z","after":["y"]`, `"array":{"items":[{"name":"x"},{},{"name":"y"}]}`), batch.Names{"x": "1", "y": "3", "z": "4"}},
		{"an array's name beats its items'", jobs(`"name":"a","array":{"items":[{"name":"x"}]}`), batch.Names{"a": "1"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			if p, _ := (request{body: c.body}).accepted(t); !maps.Equal(p.Names(1), c.want) {
				t.Errorf("got %v, want %v", p.Names(1), c.want)
			}
		})
	}
}

func TestANameMeansItsJobsInTheRequestAndInTheBatch(t *testing.T) {
	p, l := request{
		body:  jobs(`"name":"a"`, `"after":["c","a","b","c"]`),
		start: 10, held: map[string]idset.Set{"a": {ids(1, 1)}, "b": {ids(2, 3)}, "c": {ids(5, 5)}},
	}.accepted(t)
	if !slices.Equal(p.WantedNames(), []string{"a", "b", "c"}) || l.Outside.String() != "1-3,5" || l.Edges != 5 {
		t.Errorf("it wants %v and has %d edges, from %s outside", p.WantedNames(), l.Edges, l.Outside)
	}
}

func TestGraphFaults(t *testing.T) {
	const pair = `"array":{"count":2},`
	for _, c := range []struct {
		body string
		want []string
	}{
		{jobs(`"name":"a","after":["a"]`), []string{`/0/after/0: "a" → "a"`}},
		{jobs(`"after":["a"]`, `"name":"a","after":["ok","b"]`, `"name":"b","after":["c"]`, `"name":"c","after":["a"]`, `"name":"ok"`),
			[]string{`/1/after/1: "a" → "b" → "c" → "a"`}},
		{jobs(`"name":"a","after":["b"]`, `"name":"b","after":["a"]`, pair+`"name":"c","after_each":["c"]`),
			[]string{`/0/after/0: "a" → "b" → "a"`, `/2/after_each/0: "c" → "c"`}},
		{jobs(`"name":"a"`, `"after":["A",""]`), []string{`/1/after/0: is named "A"`, "/1/after/1"}},
		{jobs(``, `"parent_ids":[1,2,0,3,"1-2"]`), []string{"/1/parent_ids/2: start at 1", "/1/parent_ids/1: its own parent", "/1/parent_ids/3: lower", "/1/parent_ids/4: lower"}},
		{jobs(pair + `"parent_ids":[1]`), []string{"/0/parent_ids/0: its own parent"}},
		{jobs(`"job_id":1,"after":["a"]`, `"job_id":2,"name":"a"`), []string{`/0/after/0: job 2 is named "a"`}},
		{jobs(`"job_id":3,"after":["held"]`), []string{`/0/after/0: job 4 is named "held"`}},
		{jobs(`"name":"a","array":{"count":3}`, pair+`"after_each":["a"]`), []string{`/1/after_each/0: has 2 elements and "a" has 3`}},
		{jobs(`"name":"a"`, ``, `"name":"a"`, pair+`"after_each":["a"]`), []string{"/3/after_each/0: not one array"}},
	} {
		request{body: c.body, held: map[string]idset.Set{"held": {ids(2, 4)}}}.refused(t, c.want...)
	}
}

func TestALongCycleIsAbridged(t *testing.T) {
	members := make([]string, 1000)
	for i := range members {
		members[i] = fmt.Sprintf(`"name":"%d","after":["%d"]`, i, (i+1)%len(members))
	}
	request{body: jobs(members...)}.refused(t, `/0/after/0: "19" → (980 more) → "0"`)
}

func TestNamesOutsideTheRequestAreLimited(t *testing.T) {
	names := make([]string, 100_001)
	for i := range names {
		names[i] = fmt.Sprintf(`"%d"`, i)
	}
	request{body: jobs(`"after":[` + strings.Join(names, ",") + `]`)}.refused(t, "/0/after/100000: limit of 100000 different names")
}
