//go:build linux || darwin

package local

import (
	"cmp"
	"errors"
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
	if p.status != nil {
		// Bubblewrap would end with the first process, though the others still have their grace.
		_ = syscall.Kill(p.pid, syscall.SIGSTOP)
	}
	group := p.group()
	members := p.members()
	if len(members) == 0 { // the sandbox is still being built
		return
	}
	// The group in one call, so that a child that is being forked is not missed.
	if i := slices.IndexFunc(members, func(m proc) bool { return m.group == group }); i >= 0 && members[i].current() {
		_ = syscall.Kill(-group, syscall.SIGTERM)
	}
	for _, member := range members {
		if member.group != group {
			member.signal(syscall.SIGTERM)
		}
	}
	for deadline := time.Now().Add(grace); time.Now().Before(deadline) && !aborted(); {
		time.Sleep(pollInterval)
		if !slices.ContainsFunc(members, proc.current) {
			members = p.members()
		}
		if len(members) == 0 {
			return
		}
	}
}

// group is the id of the command's process group, or 0 while its sandbox is being built.
func (p *process) group() int {
	if p.status != nil {
		return readStatus(p.status).ChildPID
	}
	return p.pid
}

// members lists the job's live processes, without bubblewrap's own.
func (p *process) members() []proc {
	if !p.hasOwnPIDs {
		return slices.DeleteFunc(p.strays(), func(m proc) bool { return p.status != nil && m.pid == p.pid })
	}
	initPID := p.group()
	return withDescendants(allProcs(), func(m proc) bool { return initPID != 0 && m.parent == initPID })
}

// leftovers lists the processes that the command, which has ended, left running.
func (p *process) leftovers() []int {
	if p.surelyAlone() {
		return nil
	}
	var pids []int
	for _, member := range p.members() {
		pids = append(pids, member.pid)
	}
	return pids
}

func (p *process) owns() func(proc) bool {
	var inCgroup []int
	if p.cgroup != nil {
		inCgroup = cgroupPIDs(p.cgroup.dir)
	}
	// Bubblewrap reaps its child, after which another group may get that id. So only a guest, which
	// has no mark and is ended promptly, goes by the group in a sandbox.
	group := p.pid
	if p.guest {
		group = cmp.Or(p.group(), p.pid)
	}
	return func(m proc) bool {
		return m.group == p.pid || m.group == group || slices.Contains(inCgroup, m.pid) || !p.guest && m.marked(p.scratch.dir)
	}
}

// finish kills what is left of the job, completes the log and returns the command's exit code.
// An error means that some process may live on.
func (p *process) finish() (code int, err error) {
	if !isClosed(p.exited) && !p.hasOwnPIDs {
		for _, member := range p.members() { // now, while children can be told by their parents
			member.signal(syscall.SIGKILL)
		}
	}
	_ = syscall.Kill(-p.pid, syscall.SIGKILL) // it may have ended
	<-p.exited
	err = p.killLeftovers()
	err = errors.Join(err, p.drain())

	if p.watchdog != nil {
		p.watchdog.tell(forgetGroup, p.pid)
	}
	var status unix.WaitStatus
	if waitErr := ignoringEINTR(func() error { _, err := unix.Wait4(p.pid, &status, 0, &p.rusage); return err }); waitErr != nil {
		return exitKilled, errors.Join(err, waitErr)
	}
	if status.Signaled() {
		return 128 + int(status.Signal()), err
	}
	return status.ExitStatus(), err
}

// killLeftovers also reaps bubblewrap's child, if bubblewrap did not live to do so.
func (p *process) killLeftovers() (err error) {
	var status sandboxStatus
	if p.status != nil {
		status = readStatus(p.status)
	}
	if p.hasOwnPIDs && endSandbox(status, &p.initRusage) {
		return nil
	}
	if p.hasOwnPIDs || !p.surelyAlone() {
		err = killUntilGone(p.strays)
	}
	if p.hasOwnPIDs || p.status != nil && !status.commandRan() {
		reapSandbox(p.pid, status, &p.initRusage)
	}
	return err
}

// surelyAlone spares most jobs a search through every process of the machine.
func (p *process) surelyAlone() bool {
	switch {
	case p.alone:
	case p.hasOwnPIDs:
		p.alone = sandboxEnds(readStatus(p.status), pollInterval)
	case p.cgroup != nil:
		p.alone = len(cgroupPIDs(p.cgroup.dir)) == 0
	default:
		recent, ok := procsSince(p.pid, p.started)
		p.alone = ok && !slices.ContainsFunc(recent, p.owns())
	}
	return p.alone
}

func (p *process) strays() []proc { return withDescendants(allProcs(), p.owns()) }

// drain waits for the end of the output. Without a pid namespace it looks for strays again meanwhile,
// because a process shows no environment in the middle of an exec.
func (p *process) drain() (err error) {
	defer p.output.Close()
	for deadline := time.Now().Add(pipeWait); err == nil && time.Now().Before(deadline); {
		select {
		case <-p.drained:
			return nil
		case <-time.After(pollInterval):
			if !p.hasOwnPIDs {
				err = killUntilGone(p.strays)
			}
		}
	}
	_ = p.output.SetReadDeadline(time.Now()) // pipes have deadlines
	<-p.drained
	if p.outputEnded { // the log or the machine was slow
		return err
	}
	return errors.Join(err, errors.New("its output was still open after it ended"))
}
