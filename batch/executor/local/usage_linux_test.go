package local

import (
	"os"
	"testing"

	"example.com/sheaf/batch"
)

func TestUsage(t *testing.T) {
	noCgroups := mode{name: "sandbox alone", admin: true, lacks: without{cgroups: errLacking}}
	inModes(t, append([]mode{noCgroups}, allModes...), Config{}, func(t *testing.T, r *rig) {
		// A child spins until the kernel has counted 10 ticks of 10 ms.
		const spin = `sh -c 'while read -r _ _ _ _ _ _ _ _ _ _ _ _ _ user system _ </proc/$$/stat; [ $((user+system)) -lt 10 ]; do :; done'`
		big := r.start(r.attempt(hog(200)+"; "+spin+"; exit 3")).ends(batch.OutcomeExited, 3).result.Usage
		if big.CPUMillis == nil || big.PeakMemoryBytes == nil {
			t.Fatalf("the usage is %+v", big)
		}
		if *big.CPUMillis < 100 || *big.PeakMemoryBytes < 200<<20 || *big.PeakMemoryBytes > 256<<20 {
			t.Errorf("a job that used 100 ms and 200 MiB has %d ms and %d bytes", *big.CPUMillis, *big.PeakMemoryBytes)
		}
		// Neither the last job's peak nor the server's own counts against the next.
		small := r.start(r.attempt("true")).succeeds().result.Usage
		if peak := small.PeakMemoryBytes; peak != nil && *peak > 10<<20 || *small.CPUMillis >= *big.CPUMillis {
			t.Errorf("the next job has %d ms and %d bytes", *small.CPUMillis, *peak)
		}
	})
}

func TestAPeakThatCannotBeResetIsNotGivenTwice(t *testing.T) {
	name := tree(t, "memory.peak", "5000\n") + "/memory.peak"
	readOnly, err := os.Open(name)
	must(t, err)
	defer readOnly.Close()
	gauge := peakGauge{file: readOnly}
	if gauge.reset(); gauge.read() != nil {
		t.Error("an earlier job's peak was given")
	}
	must(t, os.WriteFile(name, []byte("6000\n"), 0o644))
	if peak := gauge.read(); peak == nil || *peak != 6000 {
		t.Error("a higher peak was not given")
	}
}
