//go:build linux || darwin

package local

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// pollInterval is how often a job that is being stopped is looked at.
	pollInterval = 20 * time.Millisecond
	// pipeWait is how long a process that cannot be found may keep the log open.
	pipeWait = time.Second
)

// terminate sends SIGTERM to the job's own processes, and gives them the grace period to end.
func (p *process) terminate(grace time.Duration, aborted func() bool) {
	if aborted() {
		return
	}
	members := p.members()
	if len(members) == 0 { // The sandbox is still being built.
		return
	}
	// One call signals the whole group, so that a child that is being forked is not missed.
	group := p.commandGroup(members)
	inGroup := slices.IndexFunc(members, func(m proc) bool { return m.group == group })
	if inGroup >= 0 && members[inGroup].isAlive() {
		if p.hasOwnPIDs() {
			p.init.ExcuseSignal() // It is in that group, and its end would cut the grace period short.
		}
		_ = syscall.Kill(-group, syscall.SIGTERM)
	}
	for _, member := range members {
		if member.group != group {
			member.signal(syscall.SIGTERM)
		}
	}
	deadline := time.Now().Add(grace)
	for time.Now().Before(deadline) && !aborted() {
		time.Sleep(pollInterval)
		if !slices.ContainsFunc(members, proc.isAlive) {
			members = p.members()
		}
		if len(members) == 0 {
			return
		}
	}
}

// hasExited asks the system if need be. When a server wakes from a freeze, a job's timeout may be noticed
// before the exit that came first.
func (p *process) hasExited() bool {
	if isClosed(p.exited) {
		return true
	}
	hasReported := p.isSandboxed() && p.init.HasReported()
	if _, alive := readProc(p.pid); alive && !hasReported {
		return isClosed(p.exited)
	}
	// A process also seems to be gone if there is no descriptor left to look with.
	select {
	case <-p.exited:
		return true
	case <-time.After(pipeWait):
		return false
	}
}

// commandGroup is the id of the process group that the command starts in. In a sandbox with the machine's process ids,
// that is the group of the init's oldest child. Until that child has one, the result is an id that no group has.
func (p *process) commandGroup(members []proc) int {
	if !p.isSandboxed() || p.hasOwnPIDs() {
		return p.pid
	}
	oldest := proc{pid: -1, start: math.MaxInt64}
	for _, m := range members {
		if m.parent == p.pid && m.start < oldest.start {
			oldest = m
		}
	}
	return oldest.pid
}

// members lists the job's live processes, without the sandbox's init.
func (p *process) members() []proc {
	return slices.DeleteFunc(p.findProcesses(), func(m proc) bool { return p.isSandboxed() && m.pid == p.pid })
}

// leftovers lists the processes that the command, which has ended, left running.
func (p *process) leftovers() []int {
	if p.checkAlone() {
		return nil
	}
	var pids []int
	for _, member := range p.members() {
		pids = append(pids, member.pid)
	}
	return pids
}

// ownershipTest returns a test of whether a process is the job's, by its group, its cgroup or its scratch's mark.
func (p *process) ownershipTest() func(proc) bool {
	if p.hasOwnPIDs() { // All the others descend from the init, which ends only after them.
		return func(m proc) bool { return m.pid == p.pid }
	}
	var inCgroup []int
	if p.cgroup != nil {
		inCgroup = cgroupPIDs(p.cgroup.dir)
	}
	return func(m proc) bool {
		if m.pid == p.pid || m.group == p.pid || slices.Contains(inCgroup, m.pid) {
			return true
		}
		return !p.sharesScratch && m.hasScratchMark(p.scratch.dir)
	}
}

// finish kills what is left of the job, completes the log and returns the command's exit code.
// An error means that some process may live on.
func (p *process) finish() (code int, err error) {
	if p.isSandboxed() {
		return p.finishSandboxed()
	}
	if !isClosed(p.exited) {
		p.killMembers()
	}
	_ = syscall.Kill(-p.pid, syscall.SIGKILL) // It may have ended.
	<-p.exited
	if !p.checkAlone() {
		err = killUntilGone(p.findProcesses)
	}
	err = errors.Join(err, p.drain())
	p.watchdog.forgetGroup(p.pid)
	status, waitErr := p.reap()
	if waitErr != nil {
		return exitKilled, errors.Join(err, waitErr)
	}
	return exitCode(status), err
}

func (p *process) finishSandboxed() (code int, err error) {
	defer releaseInit(p.init)
	if !p.checkAlone() {
		if !p.hasOwnPIDs() {
			p.killMembers()
		}
		// The first is for an init that has yet to start its session. Either may have ended.
		_ = syscall.Kill(p.pid, syscall.SIGKILL)
		_ = syscall.Kill(-p.pid, syscall.SIGKILL)
		err = killUntilGone(p.findProcesses)
	}
	if err != nil { // The init may be among those that live on, so it is left to be reaped as an orphan.
		p.init.Close()
		<-p.exited
		return exitKilled, errors.Join(err, p.drain())
	}
	<-p.exited
	err = p.drain()
	status, waitErr := p.reap()
	err = errors.Join(err, waitErr)
	p.end = p.wrapping.unwrap(p.end, string(p.log.head))
	if p.end.Status != nil {
		return exitCode(*p.end.Status), err
	}
	p.sandboxKilledBy = p.end.Signal
	if status.Signaled() {
		p.sandboxKilledBy = cmp.Or(p.end.Signal, status.Signal())
	}
	if p.sandboxKilledBy == 0 && p.end.Err == nil {
		p.end.Err = errors.New("its init ended before it had received the command")
	}
	return 128 + int(p.sandboxKilledBy), err
}

// killMembers comes before the process itself is killed, while children can still be found through their parents.
func (p *process) killMembers() {
	for _, member := range p.members() {
		member.signal(syscall.SIGKILL)
	}
}

func (p *process) reap() (status syscall.WaitStatus, err error) {
	err = ignoringEINTR(func() error {
		_, err := unix.Wait4(p.pid, (*unix.WaitStatus)(&status), 0, &p.rusage)
		return err
	})
	return status, err
}

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// checkAlone reports whether the command is known to have left no process. That spares most jobs a
// search through every process of the machine. It remembers a yes, which cannot change.
func (p *process) checkAlone() bool {
	if !p.alone {
		p.alone = p.leftNoProcess()
	}
	return p.alone
}

// leftNoProcess looks by the quickest means at hand. It is also false if that cannot tell.
func (p *process) leftNoProcess() bool {
	switch {
	case p.isSandboxed():
		return isClosed(p.exited) && p.end.Alone
	case p.cgroup != nil:
		return len(cgroupPIDs(p.cgroup.dir)) == 0
	}
	recent, ok := procsSince(p.pid, p.started)
	return ok && !slices.ContainsFunc(recent, p.ownershipTest())
}

// findProcesses searches the whole machine for the job's processes, the sandbox's init among them.
func (p *process) findProcesses() []proc { return withDescendants(allProcs(), p.ownershipTest()) }

// drain waits for the end of the output. Without a pid namespace it searches for the job's processes
// again meanwhile, because a process shows no environment in the middle of an exec.
func (p *process) drain() (err error) {
	defer p.output.Close()
	deadline := time.Now().Add(pipeWait)
	for err == nil && time.Now().Before(deadline) {
		select {
		case <-p.drained:
			return nil
		case <-time.After(pollInterval):
			if !p.hasOwnPIDs() {
				err = killUntilGone(p.findProcesses)
			}
		}
	}
	_ = p.output.SetReadDeadline(time.Now()) // Pipes have deadlines.
	<-p.drained
	if p.outputEnded { // The log or the machine was slow.
		return err
	}
	return errors.Join(err, errors.New("its output was still open after it ended"))
}
