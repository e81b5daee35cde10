package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/batch/rules/sizing"
	"example.com/sheaf/batch/rules/validate"
)

// BenchmarkBunch is the server's work on 1,000 typical jobs before it stores anything.
func BenchmarkBunch(b *testing.B) {
	const job = `{"attributes":{"name":"job-%06[1]d","stage":"stage-1"},"command":["/bin/bash","-c","set -euo pipefail; ` +
		`mkdir -p /io/work/%06[1]d && cd /io/work/%06[1]d && bcftools view --threads 1 -r chr1:%06[1]d000-%06[1]d999 -Oz -o shard.vcf.gz ` +
		`/io/inputs/cohort.vcf.gz && tabix -p vcf shard.vcf.gz && python3 /opt/pipeline/qc.py --input shard.vcf.gz --min-depth 10 ` +
		`--output \"/io/out/qc-%06[1]d.tsv\""],"env":[{"name":"SHARD","value":"%[1]d"},{"name":"REFERENCE","value":"GRCh38"}],` +
		`"image":"ubuntu:24.04","job_id":%[1]d,"parent_ids":[%[2]d],"resources":{"cpu":"1","memory":"standard"}}`
	var jobs []string
	for id := 2; id <= 1001; id++ {
		jobs = append(jobs, fmt.Sprintf(job, id, id-1))
	}
	benchmarkPlanning(b, jobs)
}

func benchmarkPlanning(b *testing.B, jobs []string) {
	body := []byte("[" + strings.Join(jobs, ",") + "]")
	rules := plan.Rules{Limits: batch.DefaultLimits(), Pools: sizing.DefaultPools()}
	b.SetBytes(int64(len(body)))
	b.ReportAllocs()
	for b.Loop() {
		var faults validate.Faults
		builder := plan.NewBuilder(rules, &faults)
		if err := decode.Bunch(body, rules.Limits, &faults, builder); err != nil {
			b.Fatal(err)
		}
		p := builder.Finish()
		if p.Resolve(nil, &faults); p.Place(2, &faults) == nil {
			b.Fatal(faults.Err())
		}
	}
}

// BenchmarkOrder is the same work on 1,000 short jobs, each of which names the one before it or the one after it.
func BenchmarkOrder(b *testing.B) {
	for name, step := range map[string]int{"in order": -1, "reversed": 1} {
		var jobs []string
		for i := range 1000 {
			after := ""
			if parent := i + step; parent >= 0 && parent < 1000 {
				after = fmt.Sprintf(`"job-%d"`, parent)
			}
			jobs = append(jobs, fmt.Sprintf(`{"name":"job-%d","command":"true","after":[%s]}`, i, after))
		}
		b.Run(name, func(b *testing.B) { benchmarkPlanning(b, jobs) })
	}
}
