package local

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

func hog(mebibytes int) string {
	return fmt.Sprintf("dd if=/dev/zero of=/dev/null bs=%dM count=1 2>/dev/null", mebibytes)
}

func TestMemoryLimit(t *testing.T) {
	inModes(t, []mode{adminMode, confinedMode, plainMode}, Config{}, func(t *testing.T, r *rig) {
		if r.Info().Caveats&lifecycle.MemoryNotEnforced != 0 {
			lacking(t, "a memory cgroup that it can write")
		}
		limited := func(script string) testAttempt {
			a := r.attempt(script)
			a.Granted.MemoryBytes = 32 << 20
			return a
		}
		r.start(limited(hog(8))).succeeds()
		r.start(limited("exec "+hog(64))).ends(batch.OutcomeOutOfMemory, 137).logs("memory limit of 32Mi")
		r.start(limited(hog(64)+" || exit 3")).ends(batch.OutcomeOutOfMemory, 137)
		r.start(limited(hog(64)+" || true")).ends(batch.OutcomeOutOfMemory, 137)
		// Like a pool that waits for a worker that was killed, this would never end by itself.
		r.start(limited(hog(64)+" || sleep 600")).ends(batch.OutcomeOutOfMemory, 137)
		// Neither the last job's kill nor its limit carries over.
		r.start(limited("kill -9 $$")).ends(batch.OutcomeExited, 137)
		r.start(r.attempt(hog(64))).succeeds()

		for _, dir := range childCgroups(r.cgroups.dir) {
			if members, err := os.ReadFile(dir + "/cgroup.procs"); err != nil || len(members) > 0 {
				t.Errorf("%s still holds %q (%v)", dir, members, err)
			}
		}
		if must(t, r.Close()); exists(r.cgroups.dir) {
			t.Errorf("%s is left", r.cgroups.dir)
		}
	})
}

func TestLocateCgroup(t *testing.T) {
	const (
		v1 = "40 36 0:36 / /cg/memory rw - cgroup cgroup rw,memory\n41 36 0:37 / /cg/unified rw shared:4 - cgroup2 cgroup2 rw\n"
		v2 = "25 1 8:1 / / rw - ext4 /dev/sda rw\n30 25 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
	)
	for _, c := range []struct {
		memberships, mounts string
		want                cgroupLocation
	}{
		{"4:memory:/a/b\n0::/c\n", v1, cgroupLocation{"/cg/memory/a/b", "/cg/memory", false}},
		{"4:memory:/docker/x\n", strings.Replace(v1, " / ", " /docker/x ", 1), cgroupLocation{"/cg/memory", "/cg/memory", false}},
		{"0::/system.slice/sheaf.service\n", v2, cgroupLocation{"/cg/system.slice/sheaf.service", "/cg", true}},
		{"0::/\n", v2, cgroupLocation{"/cg", "/cg", true}},
		{"0::/../outside\n", v2, cgroupLocation{}},
		{"4:memory:/a\n0::/\n", v2, cgroupLocation{}},
	} {
		if got, err := locateCgroup("memory", c.memberships, c.mounts); got != c.want || (err != nil) != (c.want.dir == "") {
			t.Errorf("%q: got %+v, %v; want %+v", c.memberships, got, err, c.want)
		}
	}
}

func TestTightestLimitCounts(t *testing.T) {
	for _, dir := range []string{
		tree(t, "a/memory.max", "1000\n", "a/b/memory.max", "max\n", "a/cpu.max", "150000 100000\n", "a/b/cpu.max", "max 100000\n"),
		tree(t, "a/memory.limit_in_bytes", "9223372036854771712\n", "a/b/memory.limit_in_bytes", "1000\n",
			"a/cpu.cfs_quota_us", "-1\n", "a/cpu.cfs_period_us", "100000\n", "a/b/cpu.cfs_quota_us", "150000\n", "a/b/cpu.cfs_period_us", "100000\n"),
	} {
		place := cgroupLocation{dir: dir + "/a/b", mount: dir}
		if memory, mcpu := place.tightest(5000, memoryLimit), place.tightest(4000, cpuLimit); memory != 1000 || mcpu != 1500 {
			t.Errorf("got %d bytes and %d millicores, want 1000 and 1500", memory, mcpu)
		}
	}
}

// Plain files stand in for the kernel's, so that a machine with v1 checks this much of v2.
func TestCgroupV2Files(t *testing.T) {
	dir := tree(t, "cgroup.controllers", "cpu memory\n", "cgroup.subtree_control", "",
		"1/memory.max", "", "1/memory.swap.max", "", "1/memory.current", "4096\n", "1/memory.events", "oom 1\noom_kill 0\n")
	if own, err := delegateMemory(dir + "/" + serverLeaf); own != dir {
		t.Errorf("delegating gave %q, %v", own, err)
	}
	if _, err := delegateMemory(dir + "/1"); err == nil || !strings.Contains(err.Error(), "Delegate=yes") {
		t.Errorf("with no memory controller: %v", err)
	}
	c := &cgroup{pool: &cgroupPool{v2: true}, dir: dir + "/1", limit: 1 << 20}
	must(t, c.setUp())
	defer c.joinFile.Close()
	for file, want := range map[string]string{"cgroup.subtree_control": "+memory", "1/memory.max": "1048576", "1/memory.swap.max": "0"} {
		if got, _ := os.ReadFile(dir + "/" + file); string(got) != want {
			t.Errorf("%s holds %q, want %q", file, got, want)
		}
	}
	if !c.isReusable() {
		t.Error("an unused cgroup is not reusable")
	}
	must(t, os.WriteFile(dir+"/1/memory.events", []byte("oom 1\noom_kill 1\n"), 0o644))
	if !c.sawOOMKill() || c.isReusable() {
		t.Error("a kill went unseen")
	}
}
