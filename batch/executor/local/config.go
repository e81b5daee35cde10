// Package local runs attempts as processes on the server's machine, in a bubblewrap sandbox and a
// memory cgroup where the machine has them. docs/local-executor.md says what a job sees.
//
// Start at Executor.Run, which takes an attempt through its steps. sandbox.go and view.go describe what
// the job sees, and launchers_linux.go keeps what bubblewrap has built from that for later jobs. process.go starts
// the command, and stop.go ends all of its processes. enforcer.go keeps jobs within their storage and processes.
// watchdog.go starts the process that kills them if the server dies or freezes.
package local

import (
	"net/netip"
	"time"
)

// DefaultImageCacheBytes stands in for a Config.ImageCacheBytes of 0.
const DefaultImageCacheBytes = 20 << 30

// DefaultKillGrace stands in for a Config.KillGrace of 0.
const DefaultKillGrace = 10 * time.Second

// Config sets up an Executor. Only Dir is required.
type Config struct {
	// Dir is the work folder. Each executor takes a numbered slot in it, so servers can share it.
	Dir string
	// Mcpu and MemoryBytes are what the driver may fill; 0 means what the server itself may use.
	Mcpu, MemoryBytes int64
	// GPUs is how many GPUs jobs may use together; nil means those that the machine has.
	GPUs *int
	// HostImages lists the images that this machine stands in for: a job that names one runs on the
	// machine. In a pattern, * matches any text.
	HostImages []string
	// ImageCacheBytes bounds the unpacked images; 0 means DefaultImageCacheBytes.
	ImageCacheBytes int64
	// AllowAddresses lists the private addresses from which non-administrators' images may be pulled.
	AllowAddresses []netip.Prefix
	// PassEnv names the server's variables that jobs get besides PATH.
	PassEnv []string
	// Mounts is what non-administrators' jobs see besides the system folders.
	Mounts []Mount
	// Network gives non-administrators' jobs the machine's network.
	Network bool
	// SecretsDir holds a folder for each secret.
	SecretsDir string
	// Hide lists paths that non-administrators' jobs never see, even in a system folder or a
	// mount. Dir and SecretsDir are always hidden.
	Hide []string
	// AllowUnsandboxed runs non-administrators' jobs even where they cannot be confined.
	AllowUnsandboxed bool
	// DefaultStorageBytes is the storage limit, for each core, of a non-administrator's job that gives none.
	// 0 means shortage.DefaultStoragePerCore.
	DefaultStorageBytes int64
	// MaxProcesses bounds the processes and threads of a non-administrator's job; 0 leaves that to the machine's size.
	MaxProcesses int64
	// MinFreeBytes is the floor of free space on the disk of Dir, as diskspace.Measure takes it.
	MinFreeBytes int64
	// KillGrace is the time from SIGTERM to SIGKILL.
	KillGrace time.Duration
	// GCSEmulator is the value of STORAGE_EMULATOR_HOST, or "".
	GCSEmulator string
}

// Mount is a file or folder of the machine that jobs see at the same path.
type Mount struct {
	Path     string
	Writable bool
}
