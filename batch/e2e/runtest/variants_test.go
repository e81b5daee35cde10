//go:build unix

package runtest

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
)

const bases = "ACGT"

func simulateGenome() []byte {
	random := rand.New(rand.NewPCG(1, 2))
	genome := make([]byte, 6000)
	for i := range genome {
		genome[i] = bases[random.IntN(len(bases))]
	}
	return genome
}

// simulateReads returns a gzipped FASTQ file that covers, 20 times over, a genome with some variants.
func simulateReads(t *testing.T, genome []byte, variants int) []byte {
	sample := bytes.Clone(genome)
	for i := range variants {
		position := 500 + 400*i
		next := (strings.IndexByte(bases, sample[position]) + 1) % len(bases)
		sample[position] = bases[next]
	}
	const length, step = 100, 5
	var file bytes.Buffer
	compressed := gzip.NewWriter(&file)
	for start := 0; start+length <= len(sample); start += step {
		fmt.Fprintf(compressed, "@read%d\n%s\n+\n%s\n", start, sample[start:start+length], strings.Repeat("I", length))
	}
	sheaftest.Must(t, compressed.Close())
	return file.Bytes()
}

func TestVariantCallingSucceedsOrFailsAtTheCorruptSample(t *testing.T) {
	t.Parallel()
	sheaftest.SkipIfShort(t)
	sheaftest.Require(t, "bwa", "samtools", "bcftools")
	onDatabase(t, "", func(t *testing.T, env *sheaftest.Env) {
		server := serve(t, env, "")
		env.Vars["SHEAF_LISTEN"] = strings.TrimPrefix(server.URL(), "http://")
		env.Write("variants.yaml", sheaftest.ProjectFile(t, "examples/variants/pipeline.yaml"))
		genome := simulateGenome()
		env.Write("genome.fa", ">chr1\n"+string(genome)+"\n")
		sheet, report := "sample,fastq\n", ""
		for n := 1; n <= 6; n++ {
			env.Write(fmt.Sprintf("s%d.fq.gz", n), string(simulateReads(t, genome, 5+n)))
			sheet += fmt.Sprintf("s%d,s%d.fq.gz\n", n, n)
			report += fmt.Sprintf("s%d %d\n", n, 5+n)
		}
		env.Write("samples.csv", sheet)
		run := []string{"submit", "variants.yaml", "--each", "samples.csv", "--wait"}

		env.MustRun(run...)
		if got := env.MustRun("files", "cat", "1", "report.txt"); got != report {
			t.Errorf("the report is\n%swant\n%s", got, report)
		}

		// A download that broke off: bwa aligns what there is and then fails, but samtools succeeds.
		whole := simulateReads(t, genome, 9)
		env.Write("s4.fq.gz", string(whole[:len(whole)/10]))
		if result := env.Run(run...); result.Code == 0 {
			t.Errorf("with a corrupt sample:\n%s", result.Output())
		}
		const alignS4, callS4, reportJob = 5, 11, 14
		unsuccessful := map[int64]batch.JobState{alignS4: batch.Failed, callS4: batch.Cancelled, reportJob: batch.Cancelled}
		for jobID := int64(1); jobID <= reportJob; jobID++ {
			want, ok := unsuccessful[jobID]
			if !ok {
				want = batch.Success
			}
			if job := server.Admin().Job(2, jobID); job.State != want {
				t.Errorf("job %d (%s) is %s, want %s", jobID, job.Name, job.State, want)
			}
		}
	})
}
