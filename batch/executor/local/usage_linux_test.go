package local

import (
	"os"
	"syscall"
	"testing"

	"example.com/sheaf/batch"
)

func TestUsage(t *testing.T) {
	noCgroups := mode{name: "sandbox alone", admin: true, missing: missingFeatures{cgroups: errLacking}}
	inModes(t, append([]mode{noCgroups}, allModes...), Config{}, func(t *testing.T, r *rig) {
		// A child spins until the kernel has counted 10 ticks of 10 ms.
		const spin = `sh -c 'while read -r _ _ _ _ _ _ _ _ _ _ _ _ _ user system _ </proc/$$/stat; [ $((user+system)) -lt 10 ]; do :; done'`
		// Without a cgroup, only a peak above the server's own can be told from it.
		var server syscall.Rusage
		must(t, syscall.Getrusage(syscall.RUSAGE_SELF, &server))
		mebibytes := int(server.Maxrss>>10) + 100
		used := int64(mebibytes) << 20
		a := r.attempt(hog(mebibytes) + "; " + spin + "; exit 3")
		a.Granted.MemoryBytes = 2 * used
		big := r.start(a).ends(batch.OutcomeExited, 3).result.Usage
		if big.CPUMillis == nil || big.PeakMemoryBytes == nil {
			t.Fatalf("the usage is %+v", big)
		}
		if *big.CPUMillis < 100 || *big.PeakMemoryBytes < used || *big.PeakMemoryBytes > used+56<<20 {
			t.Errorf("a job that used 100 ms and %d MiB has %d ms and %d bytes", mebibytes, *big.CPUMillis, *big.PeakMemoryBytes)
		}
		// Neither the last job's peak nor the server's own counts against the next.
		a.Spec.Command.Shell = "true"
		small := r.start(a).succeeds().result.Usage
		if peak := small.PeakMemoryBytes; peak != nil && *peak > 50<<20 || *small.CPUMillis >= *big.CPUMillis {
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
