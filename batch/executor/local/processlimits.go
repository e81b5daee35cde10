//go:build linux || darwin

package local

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"example.com/sheaf/batch/executor/local/launcher"
	"example.com/sheaf/batch/rules/shortage"
)

// processLimits is how many processes the machine allows, and how the kernel holds jobs to their part of that.
// As in the kernel, each thread counts as a process.
//
// Where the server can write a pids cgroup, that does it all (cgroup_pids.go). Otherwise RLIMIT_NPROC does as much
// as it can, and the enforcer the rest.
type processLimits struct {
	shortage.ProcessBounds
	// account is the tightest of the limits on the server, and machine the kernel's own.
	account, machine int64
	// cgroups are the pids cgroups with a limit that hold jobs, or the server.
	cgroups []string
	// byRlimit is true if RLIMIT_NPROC bounds all jobs together, and byRlimitPerJob if it also bounds each.
	byRlimit, byRlimitPerJob bool
	// sparesFor is how many attempts the server has made spare threads for. The enforcer's mu guards it.
	sparesFor int
}

// findProcessLimits takes Config.MaxProcesses.
func findProcessLimits(perJob int64) *processLimits {
	l := &processLimits{machine: unlimited}
	for _, name := range []string{"pid_max", "threads-max"} {
		if limit, ok := readNumber("/proc/sys/kernel/" + name); ok {
			l.machine = min(l.machine, limit)
		}
	}
	l.account = min(l.machine, softLimit(unix.RLIMIT_NPROC))
	if place, err := ownCgroup("pids"); err == nil {
		l.account = place.tightest(l.account, func(dir string) int64 {
			limit, ok := readNumber(filepath.Join(dir, "pids.max"))
			if ok {
				l.cgroups = append(l.cgroups, dir)
			}
			return limit
		})
	}
	l.ProcessBounds = shortage.DivideProcesses(l.account, perJob)
	return l
}

// exhausted reports whether any of the limits that all jobs share has been reached.
func (l *processLimits) exhausted() bool {
	for _, dir := range l.cgroups {
		used, _ := readNumber(filepath.Join(dir, "pids.current"))
		limit, ok := readNumber(filepath.Join(dir, "pids.max"))
		if ok && shortage.Exhausted(used, limit) {
			return true
		}
	}
	// proc_loadavg(5) gives the fields.
	var total int64
	text, _ := os.ReadFile("/proc/loadavg")
	_, _ = fmt.Sscanf(string(text), "%f %f %f %d/%d", new(float64), new(float64), new(float64), new(int), &total)
	if shortage.Exhausted(total, l.machine) {
		return true
	}
	accountLimit := softLimit(unix.RLIMIT_NPROC)
	if l.byRlimit {
		accountLimit = l.AllJobs
	}
	// The total is cheap to read, and mostly shows that the account's need not be counted.
	return shortage.Exhausted(total, accountLimit) && shortage.Exhausted(countAccountProcesses(), accountLimit)
}

// countAccountProcesses counts those of the user that RLIMIT_NPROC holds jobs to, which it never does root.
func countAccountProcesses() (count int64) {
	user := os.Geteuid()
	if user == 0 {
		user = launcher.Nobody
	}
	entries, _ := readDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if threads, owner := threadsOf(pid); owner == user {
				count += threads
			}
		}
	}
	return count
}

// threadsOf returns how many threads a process has, and whose it is. Where /proc cannot tell, that is 1 and no one's.
func threadsOf(pid int) (threads int64, owner int) {
	var stat unix.Stat_t
	if err := unix.Stat(fmt.Sprintf("/proc/%d/task", pid), &stat); err != nil {
		return 1, -1
	}
	// A folder has two links of its own, and one from each folder in it.
	return int64(stat.Nlink) - 2, int(stat.Uid)
}

// census lists the processes of a running command, and counts their threads. Any goroutine may call it.
func (p *process) census() (pids []int, threads int64) {
	if p.cgroup != nil {
		pids = cgroupPIDs(p.cgroup.dir)
	} else {
		for _, member := range p.members() {
			pids = append(pids, member.pid)
		}
	}
	if p.cgroup != nil && p.cgroup.pidsDir != "" {
		// Unlike the list, this has the processes that have ended and were not waited for.
		threads, _ = readNumber(p.cgroup.pidsDir + "/pids.current")
		return pids, threads
	}
	for _, pid := range pids {
		n, _ := threadsOf(pid)
		threads += n
	}
	return pids, threads
}

// keepSpareThreads makes idle threads while that is possible, beside the one that each attempt holds. The Go runtime
// keeps them, and would end the server if it needed one when some other program had used up the processes.
func (l *processLimits) keepSpareThreads(attempts int) {
	if attempts < l.sparesFor {
		return
	}
	spares := int(min(16+int64(runtime.GOMAXPROCS(0)), l.account/16))
	l.sparesFor = attempts + spares/2
	var locked sync.WaitGroup
	locked.Add(spares)
	for range spares {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		}()
	}
}

// hardProcessLimit is where the kernel is to stop the job's processes, or 0 if nowhere.
func (r *run) hardProcessLimit() int64 {
	if r.Admin {
		return 0
	}
	return r.e.enforcer.processes.PerJobHard
}

// planProcessLimits prepares what RLIMIT_NPROC is to do for a command, if anything.
func (r *run) planProcessLimits(p *process) {
	limits := r.e.enforcer.processes
	runsAsRoot := os.Geteuid() == 0 && !p.scratch.forNobody
	if !limits.byRlimit || runsAsRoot {
		return
	}
	p.maxProcesses = limits.AllJobs
	if limits.byRlimitPerJob && r.confined {
		p.maxProcesses = min(limits.AllJobs, r.hardProcessLimit())
	}
	if p.isSandboxed() && os.Geteuid() != 0 {
		p.plan.accountProcesses = limits.AllJobs
	}
}

// chooseProcessLimits needs the sandbox to be set up. Without a pids cgroup, trial jobs show what RLIMIT_NPROC can do.
func (e *Executor) chooseProcessLimits() {
	limits := e.enforcer.processes
	if e.cgroups != nil && e.cgroups.pidsDir != "" {
		limits.cgroups = append(limits.cgroups, e.cgroups.pidsDir)
		return
	}
	if runtime.GOOS != "linux" {
		return
	}
	limits.byRlimit = true
	canConfine := e.unconfined == nil
	if canConfine && os.Geteuid() != 0 {
		// Where the kernel counts the whole account, the server's own threads are more than this.
		const fewProcesses = 3
		bounds := limits.ProcessBounds
		limits.PerJobHard = fewProcesses
		limits.byRlimitPerJob = true
		limits.byRlimitPerJob = e.runTrialJob(false) == nil
		limits.ProcessBounds = bounds
	}
	if limits.byRlimitPerJob {
		return
	}
	if err := e.runTrialJob(!canConfine); err != nil {
		limits.byRlimit = false
		e.log.Warn("jobs can use up the processes that the server itself needs", "reason", err)
	}
}
