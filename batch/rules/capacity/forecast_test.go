package capacity

import (
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/batch/rules/sizing"
	"example.com/sheaf/batch/rules/validate"
)

// laidOut takes jobs without their commands, and places them at the id 5.
func laidOut(t testing.TB, pools sizing.Pools, jobs string) (*plan.Plan, *plan.Layout) {
	t.Helper()
	var faults validate.Faults
	builder := plan.NewBuilder(plan.Rules{Limits: batch.DefaultLimits(), Pools: pools, Project: "lab"}, &faults)
	body := `{"command":"x",` + strings.ReplaceAll(jobs, ";", `}{"command":"x",`) + "}"
	if err := decode.Bunch([]byte(body), batch.DefaultLimits(), &faults, builder); err != nil {
		t.Fatal(err)
	}
	p := builder.Finish()
	p.Resolve(nil, &faults)
	l := p.Place(5, &faults)
	if err := faults.Err(); err != nil {
		t.Fatal(err)
	}
	return p, l
}

func TestEstimate(t *testing.T) {
	const short280, long40 = `"name":"short","array":{"count":280}`, `"name":"long","array":{"count":40}`
	for _, c := range []struct {
		name, jobs           string
		change               func(*Forecast)
		workers, withHistory int64
		seconds, coreHours   float64
		basis                string
	}{
		{"one job", `"name":"long"`, nil, 1, 1, 3600, 1, "mean runtime of its name"},
		{"rounds within the target time", short280, nil, 10, 280, 2100, 280.0 / 12, "these workers"},
		{"the longest path", `"after":["short","long"],"name":"last";"name":"short";"name":"long"`, nil, 1, 2, 4500, 4800.0 / 3600, "1 of the 3 jobs"},
		{"a wide stage on the path", `"name":"long";"after":["long"],` + short280, nil, 10, 281, 5700, 1 + 280.0/12, ""},
		{"a stage of single jobs", `"name":"long"` + strings.Repeat(`;"after":["long"],"name":"short"`, 8), nil, 1, 9, 4200, 1 + 8.0/12, ""},
		{"after_each", long40 + `;"name":"short","array":{"count":40},"after_each":["long"]`, nil, 10, 80, 3900, 40 + 40.0/12, ""},
		{"named by items", `"array":{"items":[{"name":"long"},{"name":"short"},{"x":"y"}]}`, nil, 1, 2, 3600, 4800.0 / 3600, ""},
		{"new names", `"name":"new"`, nil, 1, 0, 900, 0.25, "no history for these jobs' names"},
		{"a parent outside", `"name":"long","parent_ids":[2]`, nil, 1, 1, 3600, 1, "outside this request"},
		{"a service", `"name":"db","service":{"instances":6};"name":"long","after":["db"]`, nil, 2, 1, 3600, 7, "Services"},
		{"the maximum", long40, func(f *Forecast) { f.Pools[0].Scaling.MaxWorkers = 2 }, 2, 40, 5 * 3600, 40, ""},
		{"the minimum", short280, func(f *Forecast) { f.Pools[0].Scaling.MinWorkers = 70 }, 70, 280, 300, 280.0 / 12, ""},
		{"shapes that share the workers", long40 + `;"resources":{"cpu":2},` + long40, func(f *Forecast) { f.Pools[0].Scaling.MaxWorkers = 2 }, 2, 80, 15 * 3600, 120, ""},
		{"the project's limit", long40, func(f *Forecast) { f.Pools[0].Shares = shares{"lab": {LimitMcpu: 5000}} }, 2, 40, 8 * 3600, 40, ""},
		{"the machine's cores", long40, func(f *Forecast) { f.Machine = &Machine{Mcpu: 2000, Memory: 1e12} }, 10, 40, 20 * 3600, 40, "machine (cpu 2)"},
		{"the machine's memory", long40, func(f *Forecast) { f.Machine = &Machine{Mcpu: 64_000, Memory: 4e9} }, 10, 40, 10 * 3600, 40, ""},
		{"a million", `"name":"long","array":{"count":1000000}`, nil, 1000, 1e6, 250 * 3600, 1e6, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := Forecast{Pools: sizing.Pools{onePool()}, Project: "lab", History: known}
			if c.change != nil {
				c.change(&f)
			}
			got := f.Estimate(laidOut(t, f.Pools, c.jobs))
			equal(t, "workers", got.Workers, amounts{"p": c.workers})
			equal(t, "jobs with history", got.NWithHistory, c.withHistory)
			equal(t, "seconds", *got.Seconds, c.seconds)
			equal(t, "cost", float32(*got.Cost), float32(c.coreHours*0.5))
			wantNotes(t, []string{got.Basis}, c.basis)
		})
	}
}

func TestEstimateWithNothingToGoBy(t *testing.T) {
	for jobs, c := range map[string]struct {
		history History
		basis   string
	}{
		`"name":"long","array":{"count":100}`: {nil, "no history to go by"},
		`"name":"db","service":{}`:            {known, "until it is stopped"},
	} {
		f := Forecast{Pools: sizing.DefaultPools(), History: c.history}
		got := f.Estimate(laidOut(t, f.Pools, jobs))
		equal(t, jobs, []any{got.Workers, got.Seconds, got.Cost, got.NWithHistory}, "[map[standard:1] <nil> <nil> 0]")
		wantNotes(t, []string{got.Basis}, c.basis)
	}
}

func BenchmarkEstimateOfAMillion(b *testing.B) {
	f := Forecast{Pools: sizing.DefaultPools(), History: known}
	p, l := laidOut(b, f.Pools, `"name":"long";"name":"short","after":["long"],"array":{"count":999999}`)
	for b.Loop() {
		f.Estimate(p, l)
	}
}
