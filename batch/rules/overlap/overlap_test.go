package overlap

import (
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
)

// pipeline builds specs with consecutive ids.
type pipeline struct {
	before int64
	specs  []Spec
}

// step is a job, or an array if it has a count. Each of its outputs is a file, or a folder if it ends in a slash.
type step struct {
	count         int64
	reads, writes []string
	after, each   []batch.IDRange
}

const index = "${" + batch.ArrayIndexVar + "}"

func list[T any](members ...T) []T { return members }

func (p *pipeline) add(s step) batch.IDRange {
	spec := batch.Spec{}
	if s.count > 0 {
		spec.Array = &batch.Array{Count: &s.count}
	}
	for _, name := range s.reads {
		spec.InputFiles = append(spec.InputFiles, batch.FileCopy{From: batchScheme + name, To: "in"})
	}
	for _, name := range s.writes {
		from := "out.txt"
		if strings.HasSuffix(name, "/") {
			from = "out/"
		}
		spec.OutputFiles = append(spec.OutputFiles, batch.FileCopy{From: from, To: batchScheme + name})
	}
	var each []batch.IDRange
	for _, ids := range s.each {
		each = append(each, single(ids.First))
	}
	ids := batch.IDRange{First: p.before + 1, Last: p.before + max(1, s.count)}
	p.before = ids.Last
	p.specs = append(p.specs, Spec{
		IDs: ids, Parents: idset.New(slices.Clone(s.after)), EachParents: idset.New(each), Files: FilesOf(&spec),
	})
	return ids
}

// naiveJob has its paths expanded, and all its ancestors.
type naiveJob struct {
	reads, writes []string
	ancestors     map[int64]bool
}

func expandNaively(specs []Spec) map[int64]naiveJob {
	jobs := map[int64]naiveJob{}
	for _, spec := range specs {
		for id := spec.IDs.First; id <= spec.IDs.Last; id++ {
			job, element := naiveJob{ancestors: map[int64]bool{}}, id-spec.IDs.First
			parents := slices.Collect(spec.Parents.All())
			for first := range spec.EachParents.All() {
				parents = append(parents, first+element)
			}
			for _, parent := range parents {
				job.ancestors[parent] = true
				for ancestor := range jobs[parent].ancestors {
					job.ancestors[ancestor] = true
				}
			}
			fill := strings.NewReplacer(index, strconv.FormatInt(element, 10), batchScheme, "")
			if spec.Files != nil {
				for _, c := range spec.Files.inputs {
					job.reads = append(job.reads, fill.Replace(c.From))
				}
				for _, c := range spec.Files.outputs {
					job.writes = append(job.writes, fill.Replace(c.To))
				}
			}
			jobs[id] = job
		}
	}
	return jobs
}

// hasOverlapNaively tries each pair of jobs. Only the folder "fill/" is ever written as a whole, and
// no job that fills it reads a part of it.
func hasOverlapNaively(specs []Spec) bool {
	jobs := expandNaively(specs)
	for id, job := range jobs {
		readsPart := slices.ContainsFunc(job.reads, func(read string) bool { return strings.HasPrefix(read, "fill/") })
		var anyFiller, orderedFiller bool
		for otherID, other := range jobs {
			ordered := id == otherID || job.ancestors[otherID] || other.ancestors[id]
			for _, written := range other.writes {
				isFolder := written == "fill/"
				anyFiller, orderedFiller = anyFiller || isFolder, orderedFiller || isFolder && ordered
				isRead := slices.ContainsFunc(job.reads, func(read string) bool {
					matches, _ := path.Match(read, written)
					return matches || strings.HasPrefix(written, read+"/")
				})
				if !ordered && (isRead || !isFolder && slices.Contains(job.writes, written)) {
					return true
				}
			}
		}
		if readsPart && anyFiller && !orderedFiller {
			return true
		}
	}
	return false
}

func randomPipeline(random *rand.Rand) []Spec {
	p := pipeline{before: random.Int64N(3) * 3}
	linking, using := random.Float64(), random.Float64()/2
	pick := func(names ...string) []string {
		if random.Float64() > using {
			return nil
		}
		return list(names[random.IntN(len(names))])
	}
	for range 2 + random.IntN(12) {
		var s step
		own := strconv.Itoa(random.IntN(4))
		if random.IntN(2) == 0 {
			s.count, own = 3, index
		}
		s.writes = pick("a/"+own+".txt", "a/"+own+".txt", "a/b/"+own+".vcf", "a/x"+own+"/1.txt", "a/1.txt", "fill/")
		s.reads = pick("a/"+own+".txt", "a/b/"+own+".vcf", "a", "a/b", "a/1.txt", "a/*.txt", "a/*/"+own+".*", "fill", "fill/"+own)
		if slices.Contains(s.writes, "fill/") {
			s.reads = pick("a", "fill")
		}
		for id := int64(1); id <= p.before; id++ {
			if random.Float64() < linking/4 || id > p.before-3 && random.Float64() < linking {
				s.after = append(s.after, single(id))
			}
			// Any three jobs in a row can bear one name, and so stand for an array.
			if s.count > 0 && id+2 <= p.before && random.Float64() < linking/3 {
				s.each = append(s.each, single(id))
			}
		}
		p.add(s)
	}
	return p.specs
}

func TestAgainstNaiveCheck(t *testing.T) {
	const runs = 5000
	refused := 0
	for seed := range uint64(runs) {
		specs := randomPipeline(rand.New(rand.NewPCG(seed, 0)))
		faults, want := Check(specs), hasOverlapNaively(specs)
		if (len(faults) > 0) != want {
			t.Fatalf("seed %d: got %+v, want an overlap: %t", seed, faults, want)
		}
		if want {
			refused++
		}
	}
	if refused < runs/5 || refused > runs*4/5 {
		t.Errorf("%d of %d pipelines were refused, so one answer is hardly tested", refused, runs)
	}
}

func TestGraphAgainstNaiveAncestors(t *testing.T) {
	for seed := range uint64(300) {
		specs := randomPipeline(rand.New(rand.NewPCG(seed, 1)))
		g, jobs := newChecker(sampleOf(specs), maxSteps).graph, expandNaively(specs)
		for later, job := range jobs {
			for earlier := specs[0].IDs.First; earlier < later; earlier++ {
				if got := g.isOrdered(earlier, later); got != job.ancestors[earlier] {
					t.Fatalf("seed %d: jobs %d and %d are ordered: %t", seed, earlier, later, got)
				}
			}
		}
	}
}

// shapes are right pipelines of a few times n jobs, in which files pass between jobs that are not parent and child.
var shapes = map[string]func(p *pipeline, n int64){
	"arrays": func(p *pipeline, n int64) {
		ref := p.add(step{writes: list("ref/")})
		align := p.add(step{count: n, after: list(ref), reads: list("ref"), writes: list("bam/" + index + ".bam")})
		sorted := p.add(step{count: n, each: list(align), writes: list("sorted/")})
		call := p.add(step{
			count: n, each: list(sorted),
			reads: list("ref/a.fa", "bam/"+index+".bam", "sorted/"+index), writes: list("vcf/" + index + ".vcf"),
		})
		p.add(step{after: list(call), reads: list("vcf/*.vcf", "bam")})
	},
	"a pattern for each element": func(p *pipeline, n int64) {
		first := p.add(step{count: n, writes: list("d/s"+index+"_1.fq", "e/run_s"+index+".fq")})
		p.add(step{count: n, each: list(first), reads: list("d/s"+index+"_*.fq", "e/*_s"+index+".fq")})
	},
	"two chains with mixed ids": func(p *pipeline, n int64) {
		last := [2]batch.IDRange{p.add(step{}), p.add(step{})}
		for i := range 2 * n {
			s := step{after: list(last[i%2]), reads: list(fmt.Sprint(i % 2))}
			s.writes = list(fmt.Sprintf("%d/%d", i%2, i%7))
			last[i%2] = p.add(step{after: list(p.add(s))})
		}
	},
	"tangled layers that all read one file": func(p *pipeline, n int64) {
		random := rand.New(rand.NewPCG(1, 1))
		above := list(p.add(step{writes: list("ref.fa")}))
		pick := func() batch.IDRange { return above[random.IntN(len(above))] }
		for range 100 {
			var layer []batch.IDRange
			for range n / 100 {
				layer = append(layer, p.add(step{after: list(pick(), pick(), pick()), reads: list("ref.fa")}))
			}
			above = layer
		}
	},
	"fan in and out": func(p *pipeline, n int64) {
		var middle []batch.IDRange
		for i := range n {
			writer := p.add(step{writes: list(fmt.Sprint("d/", i))})
			p.add(step{after: list(writer)})
			middle = append(middle, p.add(step{after: list(writer)}))
		}
		join := p.add(step{after: middle})
		for i := range n {
			p.add(step{after: list(join), reads: list("d", fmt.Sprint("d/", i))})
		}
	},
}

func stepsFor(t testing.TB, specs []Spec) int64 {
	c := newChecker(sampleOf(specs), maxSteps)
	c.run()
	if len(c.faults) > 0 {
		t.Fatalf("refused: %+v", c.faults[0])
	}
	return maxSteps - c.budget.left
}

func TestStepsGrowWithTheJobs(t *testing.T) {
	for name, build := range shapes {
		var small, large pipeline
		build(&small, 300)
		build(&large, 3000)
		if few, many := stepsFor(t, small.specs), stepsFor(t, large.specs); few == 0 || many > 15*few {
			t.Errorf("%s: %d steps, and %d for ten times the jobs", name, few, many)
		}
	}
}

func TestRunningOutOfStepsIsNeverTakenForAnAnswer(t *testing.T) {
	for seed := range uint64(200) {
		specs := randomPipeline(rand.New(rand.NewPCG(seed, 2)))
		want := hasOverlapNaively(specs)
		for steps := int64(0); steps < 1000; steps += 1 + steps/4 {
			c := newChecker(sampleOf(specs), steps)
			c.run()
			gaveUp := len(c.faults) == 1 && c.faults[0].OverLimit
			if !gaveUp && (len(c.faults) > 0) != want {
				t.Fatalf("seed %d with %d steps: got %+v, want an overlap: %t", seed, steps, c.faults, want)
			}
		}
	}
}

func BenchmarkCheck(b *testing.B) {
	for name, build := range shapes {
		for _, n := range []int64{10_000, 100_000} {
			b.Run(fmt.Sprintf("%s/%d", name, n), func(b *testing.B) {
				var p pipeline
				build(&p, n)
				b.ReportAllocs()
				var steps int64
				for b.Loop() {
					steps = stepsFor(b, p.specs)
				}
				b.ReportMetric(float64(steps), "steps")
				b.ReportMetric(float64(p.before), "jobs")
			})
		}
	}
}
