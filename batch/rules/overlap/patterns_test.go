package overlap

import "testing"

func TestAPatternForATypeReadsFromAllFillers(t *testing.T) {
	for pattern, wantFault := range map[string]bool{"parts/*.vcf": true, "parts/**/*.vcf.gz": true, "parts/s1.*": false, "parts/*_s1.vcf": false} {
		var p pipeline
		p.add(step{writes: list("parts/")})
		p.add(step{writes: list("parts/")})
		afterFirst, afterBoth := step{reads: list(pattern)}, step{reads: list("parts/*.log")}
		afterFirst.after = append(afterFirst.after, single(1))
		afterBoth.after = append(afterBoth.after, single(1), single(2))
		p.add(afterFirst)
		p.add(afterBoth)
		if faults := Check(p.specs); (len(faults) > 0) != wantFault {
			t.Errorf("%s: got %+v", pattern, faults)
		}
	}
}
