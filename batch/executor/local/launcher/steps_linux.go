package launcher

import (
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// namespaces are those that an init gets before it has a job, as flags of clone(2).
func (i Isolation) namespaces() uintptr {
	if i.None {
		return 0
	}
	flags := uintptr(unix.CLONE_NEWNS)
	if i.Confined {
		flags |= unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS
	}
	if i.NoNetwork {
		flags |= unix.CLONE_NEWNET
	}
	return flags
}

// keepsPrivileges is true if commands are to have what the server has.
func (l *Launcher) keepsPrivileges() bool { return l.None || (l.uid == 0 && !l.Confined) }

// compile writes the program that starts a command.
func (l *Launcher) compile(c Command) (*program, error) {
	p := newProgram(l.memory)
	p.hasOwnPIDs = l.Confined
	p.sandbox = p.record(func() { l.prepareInit(p, c) })
	p.command = p.record(func() { l.prepareCommand(p, c) })
	p.init = p.record(p.prepareSupervision)
	p.setCommand(c.Argv, c.Env)
	return p, p.finish()
}

func (l *Launcher) prepareInit(p *program, c Command) {
	p.add("starting a session", unix.SYS_SETSID)
	p.add("naming the init", unix.SYS_PRCTL, unix.PR_SET_NAME, p.text("sheaf-init"))
	p.add("adopting orphans", unix.SYS_PRCTL, unix.PR_SET_CHILD_SUBREAPER, 1)
	p.maskSignals(awaitedSignals)
	p.redirectOutput(c.Output)
	p.joinCgroups(c)
	if !l.None {
		l.buildSandbox(p, c.Binds)
	}
	p.add("entering the working directory", unix.SYS_CHDIR, p.text(c.Dir))
	if c.MaxProcesses > 0 {
		// Since Linux 5.14 this counts only the processes in the job's user namespace, if it has one.
		p.limit(unix.RLIMIT_NPROC, unix.Rlimit{Cur: uint64(c.MaxProcesses), Max: uint64(c.MaxProcesses)})
	}
	// The init may be of the job's own user, who must not trace it or use its descriptors.
	p.add("closing the init to the job", unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, 0)
}

func (l *Launcher) buildSandbox(p *program, binds []Bind) {
	for _, b := range binds {
		p.bind(b.Source, b.At)
	}
	if l.Confined {
		l.mountOwnFileSystems(p)
	}
	if l.NoNetwork {
		p.startLoopback()
	}
	p.enterView()
	if l.uid != 0 {
		p.enterUserNamespace(l.uid, l.gid)
	}
}

func (l *Launcher) prepareCommand(p *program, c Command) {
	// This comes first, so that a kill of the init's group reaches the command at any moment.
	p.dieWithParent()
	if l.Confined {
		// The command stays in the init's group, since the leader of a group could not start a session of its own.
		p.add("making a cgroup namespace", unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP).tolerated = unix.EINVAL
		p.refuseKeyrings()
	} else {
		// With no pid namespace to shield it, the init would be ended by a signal that the job sends to its group.
		p.add("starting a session", unix.SYS_SETSID)
	}
	if !l.keepsPrivileges() {
		for capability := range l.capabilities {
			p.add("giving up capabilities", unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability)
		}
		if l.uid == 0 {
			p.add("giving up root's groups", unix.SYS_SETGROUPS, 0, 0)
			p.add("giving up root's group", unix.SYS_SETGID, Nobody)
			p.add("giving up root", unix.SYS_SETUID, Nobody)
		}
		p.clearCapabilities()
	}
	for i, file := range c.Files {
		p.add("passing a file", unix.SYS_DUP3, p.pass(file), uintptr(3+i))
	}
	p.limit(unix.RLIMIT_NOFILE, l.descriptorLimit)
	p.maskSignals(0)
}

func (p *program) prepareSupervision() {
	// The server reads the output until the last of the job's own processes has closed it.
	p.add("closing the output", unix.SYS_CLOSE, 1)
	p.add("closing the output", unix.SYS_CLOSE, 2)
	p.clearCapabilities()
	p.dieWithParent()
}

func (p *program) redirectOutput(output *os.File) {
	const purpose = "redirecting the output"
	fd := p.pass(output)
	p.add(purpose, unix.SYS_DUP3, fd, 1)
	p.add(purpose, unix.SYS_DUP3, fd, 2)
	p.add(purpose, unix.SYS_CLOSE, fd)
}

func (p *program) joinCgroups(c Command) {
	const purpose, thisThread = "entering the job's cgroup", "0"
	for _, tasks := range c.CgroupTasks {
		fd := p.pass(tasks)
		p.add(purpose, unix.SYS_WRITE, fd, p.text(thisThread), uintptr(len(thisThread)))
		p.add(purpose, unix.SYS_CLOSE, fd)
	}
	if c.CgroupDir != nil {
		p.cgroupFD = p.pass(c.CgroupDir)
	}
}

// mountOwnFileSystems replaces all that a confined job could change in the view, other than the operator's mounts.
func (l *Launcher) mountOwnFileSystems(p *program) {
	p.mount("proc", "/proc", unix.MS_NODEV|unix.MS_NOEXEC, "")
	for _, name := range l.writableInProc {
		const readOnly = unix.MS_REMOUNT | unix.MS_BIND | unix.MS_RDONLY | unix.MS_NODEV | unix.MS_NOEXEC
		p.bind(ViewPath+name, name)
		p.mount("", name, readOnly, "")
	}
	p.mount("devpts", "/dev/pts", unix.MS_NOEXEC, "newinstance,ptmxmode=0666,mode=620")
	p.mount("tmpfs", "/dev/shm", unix.MS_NODEV, "mode=1777")
	if l.tmp.isMounted {
		return
	}
	// What the view has in /tmp is mounted again in the new one. Relative paths still lead into the old.
	p.add("entering /tmp", unix.SYS_CHDIR, p.text(ViewPath+"/tmp"))
	p.mount("tmpfs", "/tmp", unix.MS_NODEV, "mode=1777")
	for _, entry := range l.tmp.entries {
		at := "/tmp/" + entry.name
		p.create(at, entry.mode)
		if entry.isMounted {
			p.bind(entry.name, at)
		}
	}
}

// mount and the next two take a path in the view as at.
func (p *program) mount(kind, at string, flags uintptr, options string) {
	p.add("mounting "+at, unix.SYS_MOUNT,
		p.text(kind), p.text(ViewPath+at), p.text(kind), flags|unix.MS_NOSUID, p.text(options))
}

func (p *program) bind(source, at string) {
	p.add("mounting "+at, unix.SYS_MOUNT, p.text(source), p.text(ViewPath+at), 0, unix.MS_BIND|unix.MS_REC)
}

// create makes an empty folder or file.
func (p *program) create(at string, mode fs.FileMode) {
	purpose := "making " + at
	name := p.text(ViewPath + at)
	if mode.IsDir() {
		p.add(purpose, unix.SYS_MKDIRAT, workingDirFD, name)
	} else {
		p.add(purpose, unix.SYS_MKNODAT, workingDirFD, name, unix.S_IFREG)
	}
	p.add(purpose, unix.SYS_FCHMODAT, workingDirFD, name, uintptr(mode.Perm())) // whatever the server's umask is
}

// startLoopback brings the interface up, on which the kernel gives it its addresses.
func (p *program) startLoopback() {
	const purpose = "starting the loopback interface"
	// This is struct ifreq of netdevice(7).
	up := struct {
		name  [unix.IFNAMSIZ]byte
		flags uint16
		_     [22]byte
	}{name: [unix.IFNAMSIZ]byte{'l', 'o'}, flags: unix.IFF_UP | unix.IFF_LOOPBACK}
	p.add(purpose, unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_DGRAM).opens = true
	p.add(purpose, unix.SYS_IOCTL, openedFD, unix.SIOCSIFFLAGS, store(p, up))
}

// enterView makes the view the root folder and unmounts all around it, as the notes of pivot_root(2) describe.
func (p *program) enterView() {
	const purpose = "changing the root folder"
	here := p.text(".")
	p.add(purpose, unix.SYS_CHDIR, p.text(ViewPath))
	p.add(purpose, unix.SYS_PIVOT_ROOT, here, here)
	p.add(purpose, unix.SYS_UMOUNT2, here, unix.MNT_DETACH)
}

// enterUserNamespace is for a server that is not root, whose launcher is root in a user namespace. The job gets one
// within that, where it is the server's account again. Its other namespaces are then beyond its control.
func (p *program) enterUserNamespace(uid, gid int) {
	p.add("making a user namespace", unix.SYS_UNSHARE, unix.CLONE_NEWUSER)
	p.writeFile("/proc/self/uid_map", fmt.Sprintf("%d 0 1", uid))
	p.writeFile("/proc/self/gid_map", fmt.Sprintf("%d 0 1", gid))
}

func (p *program) writeFile(name, content string) {
	purpose := "writing " + name
	p.add(purpose, unix.SYS_OPENAT, workingDirFD, p.text(name), unix.O_WRONLY).opens = true
	p.add(purpose, unix.SYS_WRITE, openedFD, p.text(content), uintptr(len(content)))
}

func (p *program) limit(resource uintptr, limit unix.Rlimit) {
	p.add("setting a resource limit", unix.SYS_PRLIMIT64, 0, resource, store(p, limit))
}

func (p *program) maskSignals(blocked uint64) {
	p.add("masking signals", unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, store(p, blocked), 0, signalSetBytes)
}

func (p *program) dieWithParent() {
	p.add("asking for the parent-death signal", unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL))
}

// clearCapabilities empties the inheritable and ambient sets too, which a change of user would not.
func (p *program) clearCapabilities() {
	version := store(p, unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3})
	p.add("giving up capabilities", unix.SYS_CAPSET, version, store(p, [2]unix.CapUserData{}))
}
