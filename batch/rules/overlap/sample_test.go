package overlap

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
)

var sampleRuns = flag.Uint64("sample-runs", 2000, "how many random pipelines to compare with their expansions")

// checkSample is Check for a sample that the test has chosen.
func checkSample(jobs sample) []Fault {
	c := newChecker(jobs, maxSteps)
	c.run()
	return c.faults
}

// randomArrays makes few paths from few parts, so that they often meet for just some indexes beyond alwaysSampled.
func randomArrays(random *rand.Rand) []Spec {
	pick := func(texts ...string) string { return texts[random.IntN(len(texts))] }
	oneIn := func(n int) bool { return random.IntN(n) == 0 }
	lengths := []int64{30 + random.Int64N(40), 70 + random.Int64N(60)}
	layout := pick("d/#.txt", "d/#.txt", "d/s#_1.fq", "d/#/x.txt", "d/x.part123456#", "d/7#.txt")
	number := func(own string, isRead bool) string {
		some := strconv.Itoa(25 + random.IntN(80))
		switch {
		case isRead && oneIn(3):
			return pick("*", "??", "???", "*"+some, some+"*", "*"+some+"*", some[:1]+"?", "[4-6]?", "[!1-4][37]", "?"+some[1:], "*9?")
		case isRead && oneIn(12):
			return pick(own+"*", "*"+own, own+"?")
		case oneIn(12):
			return pick("1"+own, own+"0", "2"+own, own+own)
		case oneIn(5):
			return some
		}
		return own
	}
	p := pipeline{before: random.Int64N(2) * 40}
	for range 2 + random.IntN(4) {
		var s step
		spec := batch.Spec{}
		own := strconv.Itoa(25 + random.IntN(80))
		if !oneIn(3) {
			s.count, own = lengths[random.IntN(4)/3], index
			spec.Array = &batch.Array{Count: &s.count}
		}
		if s.count > 0 && oneIn(10) {
			s.count, own, spec.Array = pickNumber(random, s.count, 3), "${n}", &batch.Array{}
			for i := range s.count {
				spec.Array.Items = append(spec.Array.Items, fmt.Appendf(nil, `{"n":"%d"}`, i+pickNumber(random, 0, 40)))
			}
		}
		path := func(isRead bool) string { return strings.ReplaceAll(layout, "#", number(own, isRead)) }
		if oneIn(2) {
			kept := "jobs/" + pick("*", "*", strconv.FormatInt(1+random.Int64N(p.before+1), 10), number(own, true)) + "/o" + own
			from := pick(path(true), path(true), path(true), path(true), path(true), path(true), "d", "jobs", kept)
			spec.InputFiles = list(batch.FileCopy{From: batchScheme + from, To: "in"})
		}
		if len(p.specs) == 0 || oneIn(3) {
			to := path(false)
			folder, name := to[:strings.LastIndex(to, "/")+1], to[strings.LastIndex(to, "/")+1:]
			copies := [][2]string{{"o.txt", to}, {"o.txt", to}, {"o", to}, {name, folder}, {"o/", folder}, {"*" + name[len(name)-3:], folder}, {pick(name+"*", "?"+name), folder}}
			c := copies[random.IntN(len(copies))]
			if strings.HasSuffix(c[0], "}") && strings.HasPrefix(c[0], "*") {
				c[0] = "*"
			}
			spec.OutputFiles = list(batch.FileCopy{From: c[0], To: batchScheme + c[1]})
		}
		for _, earlier := range p.specs {
			ids := earlier.IDs
			cut := ids.First + random.Int64N(ids.Len())
			switch way := random.IntN(8); {
			case way < 4 && ids.Len() == s.count:
				s.each = append(s.each, ids)
			case way < 2:
				s.after = append(s.after, ids)
			case way == 4: // All but one.
				s.after = append(s.after, idset.Set{ids}.Without(idset.Set{single(cut)})...)
			case way == 5:
				s.after = append(s.after, batch.IDRange{First: pickNumber(random, ids.First, cut), Last: cut})
			case way == 6 && s.count > 0 && cut+s.count-1 <= p.before:
				s.each = append(s.each, single(cut))
			}
		}
		p.add(s)
		added := &p.specs[len(p.specs)-1]
		added.Files, added.KeepsFiles = FilesOf(&spec), spec.KeepsScratchFiles() && oneIn(2)
	}
	return p.specs
}

func pickNumber(random *rand.Rand, numbers ...int64) int64 {
	return numbers[random.IntN(len(numbers))]
}

func TestASampleGetsTheAnswerOfTheExpansion(t *testing.T) {
	var sampled, refused, refusedForLateElements uint64
	for seed := range *sampleRuns {
		specs := randomArrays(rand.New(rand.NewPCG(seed, 3)))
		if sampleOf(specs).indexes == nil {
			continue
		}
		got, want := Check(specs), checkSample(sample{whole: specs, specs: specs})
		if (len(got) > 0) != (len(want) > 0) {
			for _, spec := range specs {
				t.Logf("%+v %+v", spec, spec.Files)
			}
			t.Fatalf("seed %d: got %+v, want %+v", seed, got, want)
		}
		sampled++
		if len(got) == 0 {
			continue
		}
		refused++
		firstElements := sample{whole: specs}
		for index := range int64(alwaysSampled) {
			firstElements.indexes = append(firstElements.indexes, index)
		}
		if pairsUp(specs) {
			firstElements.shrink()
			if len(checkSample(firstElements)) == 0 {
				refusedForLateElements++
			}
		}
	}
	t.Logf("%d sampled, %d refused, %d only for late elements", sampled, refused, refusedForLateElements)
	if sampled < *sampleRuns/2 || refused < sampled/5 || refused > sampled*4/5 || refusedForLateElements < refused/50 {
		t.Error("some kind of answer is hardly tested")
	}
}

// pairsUp reports whether all jobs are in arrays by count that wait for whole specs.
func pairsUp(specs []Spec) bool {
	for _, spec := range specs {
		for first := range spec.EachParents.All() {
			if parent := specs[specOf(specs, first)]; parent.IDs.First != first || parent.IDs.Len() != spec.IDs.Len() || !parent.mayLoseElements() {
				return false
			}
		}
		for _, ids := range spec.Parents {
			if specs[specOf(specs, ids.First)].IDs.First != ids.First || specs[specOf(specs, ids.Last)].IDs.Last != ids.Last {
				return false
			}
		}
		if !spec.mayLoseElements() {
			return false
		}
	}
	return true
}

func TestLongArraysCostWhatShortOnesDo(t *testing.T) {
	keepers := func(p *pipeline, n int64) {
		split := p.add(step{})
		work := p.add(step{count: n, after: list(split), reads: list("jobs/1/part" + index)})
		p.add(step{after: list(work), reads: list("jobs/*/out.txt", "jobs/777")})
		p.specs[0].KeepsFiles, p.specs[1].KeepsFiles = true, true
	}
	wildcards := func(p *pipeline, n int64) {
		first := p.add(step{count: n, writes: list("d/s0"+index+"_R1.fq", "d/s0"+index+"_R2.fq")})
		second := p.add(step{count: n, each: list(first), reads: list("d/s0" + index + "_R[12].fq"), writes: list("e/" + index + ".txt")})
		p.add(step{after: list(second), reads: list("e/[0-9]*.txt")})
	}
	parts := func(p *pipeline, n int64) {
		p.add(step{count: n, after: list(p.add(step{writes: list("parts/")})), reads: list("parts/p" + index + "*")})
	}
	for i, build := range list(shapes["arrays"], shapes["a pattern for each element"], keepers, wildcards, parts) {
		var short, long pipeline
		build(&short, 1000)
		build(&long, 30_000_000)
		if few, many := stepsFor(t, short.specs), stepsFor(t, long.specs); few == 0 || many > 3*few {
			t.Errorf("pipeline %d: %d steps, and %d with long arrays", i, few, many)
		}
		if few, many := CheckBytes(short.specs), CheckBytes(long.specs); few == 0 || many > 3*few {
			t.Errorf("pipeline %d: %d bytes, and %d with long arrays", i, few, many)
		}
	}
}

func TestFaultsInLongArraysNameTheRealJobs(t *testing.T) {
	const n = 10_000_000
	for want, next := range map[string]func(first batch.IDRange) step{
		`for element 7654321: writes "batch://d/7654321.txt", and so does job 10000001`: func(batch.IDRange) step {
			return step{writes: list("d/7654321.txt")}
		},
		`reads "batch://d/*.txt", but does not wait for job 10000000,`: func(batch.IDRange) step {
			return step{after: list(batch.IDRange{First: 1, Last: n - 1}), reads: list("d/*.txt")}
		},
		`reads "batch://d/9?????7.txt", but does not wait for job 9000008,`: func(batch.IDRange) step {
			return step{reads: list("d/9?????7.txt")}
		},
		`reads "batch://jobs/4000000", but does not wait for job 4000000,`: func(batch.IDRange) step {
			return step{reads: list("jobs/4000000")}
		},
		`all 10000000 elements write "batch://same.txt"`: func(batch.IDRange) step {
			return step{count: n, writes: list("same.txt")}
		},
		"put a character such as _ between ${SHEAF_ARRAY_INDEX} and any digit or wildcard": func(first batch.IDRange) step {
			return step{count: n, each: list(first), reads: list("d/" + index + "*")}
		},
	} {
		var p pipeline
		p.add(next(p.add(step{count: n, writes: list("d/" + index + ".txt")})))
		p.specs[0].KeepsFiles = true
		if faults := Check(p.specs); len(faults) == 0 || !strings.Contains(faults[0].Detail, want) {
			t.Errorf("got %+v, want %s", faults, want)
		}
	}
}

func TestAFileThatIsCopiedIntoAFolderMeetsAnElementsFile(t *testing.T) {
	var p pipeline
	p.add(step{count: 9, writes: list("d/" + index + ".txt")})
	p.add(step{})
	p.specs[1].Files = FilesOf(&batch.Spec{OutputFiles: list(batch.FileCopy{From: "5.txt", To: "batch://d/"})})
	if len(Check(p.specs)) == 0 {
		t.Error("two jobs may write d/5.txt at once")
	}
}
