package server

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/batch/rules/sizing"
)

func TestPoolScalingAndShares(t *testing.T) {
	pools := mustParse(t, `
pools:
  - name: steady
    min_workers: 2
    max_workers: "20"
    target_time: 5m
    inertia: 0
    compensation: 0.5
    overhead: false
    shares:
      lab: {reservation: 20, limit: 100.5, share: 3, static: true}
      2024: {reservation: 500m, share: 0}
      Web: {reservation: 0}
      plain:
  - {name: spot, preemptible: true, max_workers: , inertia: , overhead: , shares: {}}
  - {name: closed, max_workers: 0, shares: {lab: {reservation: 4, limit: 8}}}
`).app.Pools
	closed := sizing.DefaultScaling()
	closed.MaxWorkers = 0
	for i, want := range []batch.Pool{
		{Scaling: batch.Scaling{MinWorkers: 2, MaxWorkers: 20, TargetTime: 5 * time.Minute, Compensation: 0.5}, Shares: map[string]batch.Share{
			"lab": {ReservedMcpu: 20_000, LimitMcpu: 100_500, Weight: 3, Static: true}, "2024": {ReservedMcpu: 500}, "Web": {Weight: 1}, "plain": {Weight: 1}}},
		{Scaling: sizing.DefaultScaling()},
		{Scaling: closed, Shares: map[string]batch.Share{"lab": {ReservedMcpu: 4000, LimitMcpu: 8000, Weight: 1}}},
	} {
		if got := pools[i]; got.Scaling != want.Scaling || !reflect.DeepEqual(got.Shares, want.Shares) {
			t.Errorf("%s: got %+v and %+v, want %+v and %+v", got.Name, got.Scaling, got.Shares, want.Scaling, want.Shares)
		}
	}
}

func TestBadScalingOrSharesSayWhatIsWrong(t *testing.T) {
	for keys, want := range map[string]string{
		"min_workers: 11":                              "the pool a: min_workers (11) is more than max_workers (10)",
		"max_workers: -1":                              `"-1" is not a whole number`,
		"max_workers: 2.5":                             `"2.5" is not a whole number`,
		"target_time: 0":                               "not a positive length of time",
		"target_time: 31d":                             "at most 30d",
		"inertia: 0.95":                                "from 0 to 0.9, not 0.95",
		"inertia: 10%":                                 `"10%" is not a plain number`,
		"inertia: .nan":                                "not a plain number",
		"compensation: 2":                              "from 0 to 1, not 2",
		"compensation: 1":                              "beside a preemptible one",
		"compensation: 1, preemptible: true":           "a pool that is not preemptible",
		"overhead: 1Gi":                                "wrong kind",
		"shares: [p]":                                  "wrong kind",
		"shares: {p: 3}":                               "wrong kind",
		"shares: {p: {weight: 3}}":                     `unknown key "weight"`,
		"shares: {p: {}, p: {}}":                       "already defined",
		"shares: {my lab: {}}":                         `"my lab": no project can have that name`,
		"shares: {p: {}}, projects: [q]":               "not among the pool's projects",
		"shares: {p: {share: -1}}":                     `"-1" is not a plain number`,
		"shares: {p: {reservation: -1}}":               `"-1" is not an amount of CPU`,
		"shares: {p: {limit: 50%}}":                    `"50%" is not an amount of CPU`,
		"shares: {p: {limit: 0}}":                      "leave it out for no limit",
		"shares: {p: {limit: 161}}":                    "limit is more than the pool's 160 cores",
		"shares: {p: {static: true}}":                  "static needs a reservation",
		"shares: {p: {reservation: 3, limit: 2.5}}":    "reservation (3) is more than limit (2.5)",
		"shares: {p: &r {reservation: 80.001}, q: *r}": `"q": with this one, the reservations come to more than the pool's 160 cores`,
	} {
		if _, err := parseConfig([]byte("pools: [{name: a, " + keys + "}]")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got the error %v, want %q in it", keys, err, want)
		}
	}
}

func TestCapacityDocsConfigIsValid(t *testing.T) {
	_, text, _ := strings.Cut(sheaftest.ProjectFile(t, "docs/capacity.md"), "```yaml\n")
	text, _, _ = strings.Cut(text, "```")
	if pool := mustParse(t, text).app.Pools[0]; len(pool.Shares) == 0 {
		t.Errorf("the example gives %+v, which has no shares", pool)
	}
}
