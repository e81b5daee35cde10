//go:build linux || darwin

package local

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

const (
	cgroupPrefix = "sheaf-"
	// serverLeaf is where the server moves on v2, where a cgroup with processes cannot limit children.
	serverLeaf = cgroupPrefix + "server"

	maxIdleCgroups = 64
	// maxResidualBytes bounds what one job leaves charged to the next, such as files in /dev/shm.
	maxResidualBytes = 4 << 20
)

// cgroupPool hands out memory cgroups under the server's own. It reuses them, because making and
// removing one costs more than a short job.
type cgroupPool struct {
	dir string
	v2  bool
	// serverTasks is the v1 "tasks" file of the server's cgroup.
	serverTasks *os.File
	// pidsDir is "" unless the pool bounds processes. serverPIDsTasks is to its twin what serverTasks is to dir.
	pidsDir         string
	serverPIDsTasks *os.File

	mu   sync.Mutex
	made int
	idle []*cgroup
}

type cgroup struct {
	pool  *cgroupPool
	dir   string
	limit int64
	// joinFile is how a new process gets in: the "tasks" file on v1, and the directory on v2.
	joinFile *os.File
	peak     peakGauge
	// processLimit is 0 for none. pidsDir and pidsTasks are as in the pool.
	processLimit int64
	pidsDir      string
	pidsTasks    *os.File
}

func newCgroupPool(name string) (*cgroupPool, error) {
	own, err := ownCgroup("memory")
	if err != nil {
		return nil, err
	}
	p := &cgroupPool{v2: own.v2}
	if p.v2 {
		own.dir, err = delegateMemory(own.dir)
	} else {
		p.serverTasks, err = os.OpenFile(own.dir+"/tasks", os.O_WRONLY, 0)
	}
	if err != nil {
		return nil, err
	}
	p.dir = filepath.Join(own.dir, name)
	if err := os.Mkdir(p.dir, 0o755); err != nil {
		return nil, errors.Join(err, p.close())
	}
	if p.v2 {
		if err := enableMemoryBelow(p.dir); err != nil {
			return nil, errors.Join(err, p.close())
		}
	}
	return p, nil
}

// delegateMemory returns a v2 cgroup, the server's own, whose children can have memory limits.
func delegateMemory(own string) (string, error) {
	if filepath.Base(own) == serverLeaf {
		own = filepath.Dir(own)
	}
	const advice = "run the server in a cgroup of its own, as with systemd's Delegate=yes"
	if err := checkDelegated(own, os.Geteuid()); err != nil {
		return "", fmt.Errorf("%w; %s", err, advice)
	}
	controllers, _ := os.ReadFile(own + "/cgroup.controllers")
	if !slices.Contains(strings.Fields(string(controllers)), "memory") {
		return "", fmt.Errorf("%s has no memory controller; %s", own, advice)
	}
	err := enableMemoryBelow(own)
	if errors.Is(err, syscall.EBUSY) && len(cgroupPIDs(own)) == 0 {
		err = moveToLeafAndEnableMemory(own)
	}
	if err != nil {
		return "", fmt.Errorf("%w; %s", err, advice)
	}
	return own, nil
}

func enableMemoryBelow(dir string) error {
	return writeControl(dir, "cgroup.subtree_control", "+memory")
}

// moveToLeafAndEnableMemory is for a v2 cgroup in which the server is the only process.
func moveToLeafAndEnableMemory(own string) error {
	leaf := filepath.Join(own, serverLeaf)
	if err := os.MkdirAll(leaf, 0o755); err != nil {
		return err
	}
	const thisProcess = "0"
	if err := writeControl(leaf, "cgroup.procs", thisProcess); err != nil {
		return err
	}
	return enableMemoryBelow(own)
}

// take returns an empty cgroup with a limit in bytes, and one on processes unless that is 0.
func (p *cgroupPool) take(limit, processLimit int64) (*cgroup, error) {
	fits := func(c *cgroup) bool { return c.limit == limit && c.processLimit == processLimit }
	p.mu.Lock()
	if i := slices.IndexFunc(p.idle, fits); i >= 0 {
		defer p.mu.Unlock()
		c := p.idle[i]
		p.idle = slices.Delete(p.idle, i, i+1)
		c.peak.reset()
		return c, nil
	}
	p.made++
	c := &cgroup{pool: p, dir: filepath.Join(p.dir, strconv.Itoa(p.made)), limit: limit, processLimit: processLimit}
	p.mu.Unlock()

	if err := os.Mkdir(c.dir, 0o755); err != nil {
		return nil, err
	}
	if err := errors.Join(c.setUp(), c.setUpPIDs()); err != nil {
		return nil, errors.Join(err, c.remove())
	}
	peak := "/memory.max_usage_in_bytes"
	if p.v2 {
		peak = "/memory.peak"
	}
	c.peak = openPeakGauge(c.dir + peak)
	return c, nil
}

func (c *cgroup) closeFiles() {
	c.joinFile.Close()
	c.peak.file.Close()
	c.pidsTasks.Close()
}

func (c *cgroup) remove() error {
	c.closeFiles()
	err := removeCgroup(c.dir)
	if c.pidsDir != "" {
		err = errors.Join(err, removeCgroup(c.pidsDir))
	}
	return err
}

// setUp sets the limit and allows no swap. The swap files are absent where the kernel does not account for it.
func (c *cgroup) setUp() error {
	limit := strconv.FormatInt(c.limit, 10)
	if c.pool.v2 {
		return c.setUpV2(limit)
	}
	return c.setUpV1(limit)
}

func (c *cgroup) setUpV2(limit string) error {
	err := errors.Join(
		writeControl(c.dir, "memory.max", limit),
		ignoreNotExist(writeControl(c.dir, "memory.swap.max", "0")))
	if err != nil {
		return err
	}
	c.joinFile, err = os.Open(c.dir)
	return err
}

func (c *cgroup) setUpV1(limit string) error {
	err := errors.Join(
		writeControl(c.dir, "memory.limit_in_bytes", limit),
		ignoreNotExist(writeControl(c.dir, "memory.memsw.limit_in_bytes", limit)),
		writeControl(c.dir, "memory.swappiness", "0"))
	if err != nil {
		return err
	}
	// A parent may have switched the OOM killer off, and the job would then hang at its limit.
	if readCounter(c.dir+"/memory.oom_control", "oom_kill_disable") != 0 {
		if err := writeControl(c.dir, "memory.oom_control", "0"); err != nil {
			return err
		}
	}
	c.joinFile, err = os.OpenFile(c.dir+"/tasks", os.O_WRONLY, 0)
	return err
}

// joinOnFork arranges for the next child of this locked thread to start in the cgroup. Moving a
// process in afterwards would be too late, and takes a machine-wide lock for milliseconds.
func (c *cgroup) joinOnFork(attr *syscall.SysProcAttr) (leave func(), err error) {
	if c.pool.v2 {
		cloneIntoCgroup(attr, c.joinFile)
		return func() {}, nil
	}
	const thisThread = "0"
	// The move back cannot fail, because the server's cgroup cannot be removed while the server is in it.
	leave = func() {
		_, _ = c.pool.serverTasks.WriteString(thisThread)
		if c.pidsTasks != nil {
			_, _ = c.pool.serverPIDsTasks.WriteString(thisThread)
		}
	}
	_, err = c.joinFile.WriteString(thisThread)
	if err == nil && c.pidsTasks != nil {
		_, err = c.pidsTasks.WriteString(thisThread)
	}
	if err != nil {
		leave()
		return nil, err
	}
	return leave, nil
}

// entrances returns the files by which another process joins the cgroup: tasks on v1, and dir on v2.
func (c *cgroup) entrances() (tasks []*os.File, dir *os.File) {
	switch {
	case c.pool.v2:
		return nil, c.joinFile
	case c.pidsTasks != nil:
		return []*os.File{c.joinFile, c.pidsTasks}, nil
	}
	return []*os.File{c.joinFile}, nil
}

func (c *cgroup) sawOOMKill() bool {
	if c.pool.v2 {
		return readCounter(c.dir+"/memory.events", "oom_kill") > 0
	}
	return readCounter(c.dir+"/memory.oom_control", "oom_kill") > 0
}

func (c *cgroup) isReusable() bool {
	file := "/memory.usage_in_bytes"
	if c.pool.v2 {
		file = "/memory.current"
	}
	used, ok := readNumber(c.dir + file)
	return ok && used <= min(maxResidualBytes, c.limit/16) && !c.sawOOMKill()
}

// release keeps a cgroup for another job, or removes it. empty says that no process is left in it.
func (p *cgroupPool) release(c *cgroup, empty bool) error {
	unwanted := c
	if empty && c.isReusable() {
		unwanted = p.keepIdle(c)
	}
	if unwanted == nil {
		return nil
	}
	return unwanted.remove()
}

// keepIdle adds an idle cgroup. If that makes too many, it takes out the oldest and returns it.
func (p *cgroupPool) keepIdle(c *cgroup) (evicted *cgroup) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, c)
	if len(p.idle) > maxIdleCgroups {
		evicted = p.idle[0]
		p.idle = p.idle[1:]
	}
	return evicted
}

func (p *cgroupPool) close() error {
	for _, c := range p.idle {
		c.closeFiles()
	}
	p.serverTasks.Close()
	p.serverPIDsTasks.Close()
	return removeCgroups(p.dir)
}
