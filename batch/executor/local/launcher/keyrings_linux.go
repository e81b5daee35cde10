package launcher

import "golang.org/x/sys/unix"

// keyringCalls has, for each kind of program that the supported machines run, the number of add_key(2). Those of
// request_key(2) and keyctl(2) are the next two.
var keyringCalls = []struct{ architecture, first uint32 }{
	{unix.AUDIT_ARCH_X86_64, 248},
	{unix.AUDIT_ARCH_I386, 286},
	{unix.AUDIT_ARCH_AARCH64, 217},
	{unix.AUDIT_ARCH_ARM, 309},
}

// refuseKeyrings makes the kernel seem to have no keyrings. They belong to a user or to the server's session, and to
// none of a job's namespaces, so one job could read the keys that another has left.
func (p *program) refuseKeyrings() {
	const purpose = "closing the kernel's keyrings"
	filter := keyringFilter()
	// This is struct sock_fprog of seccomp(2).
	reference := struct {
		length  uint16
		address uintptr
	}{uint16(len(filter)), store(p, filter...)}
	p.add(purpose, unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
	// Without the flag, kernels before 5.16 would turn on a defence against speculation that slows the job.
	p.add(purpose, unix.SYS_SECCOMP,
		unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW, store(p, reference))
}

// KeyringFilter returns the seccomp filter of a confined job, in the form that bubblewrap takes.
func KeyringFilter() (instructions []byte) {
	for _, instruction := range keyringFilter() {
		instructions = append(instructions, bytesOf(&instruction)...)
	}
	return instructions
}

func keyringFilter() (filter []unix.SockFilter) {
	const (
		// These are offsets in struct seccomp_data.
		numberField, architectureField = 0, 4
		// x32Bit is set in the numbers of x32 programs, which are otherwise those of x86-64.
		x32Bit = 1 << 30

		load   = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
		answer = unix.BPF_RET | unix.BPF_K
	)
	for _, calls := range keyringCalls {
		// Each jump that is taken leads to the next architecture's instructions.
		filter = append(filter,
			unix.SockFilter{Code: load, K: architectureField},
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ, K: calls.architecture, Jf: 5},
			unix.SockFilter{Code: load, K: numberField},
			unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND, K: ^uint32(x32Bit)},
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JGE, K: calls.first, Jf: 2},
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JGT, K: calls.first + 2, Jt: 1},
			unix.SockFilter{Code: answer, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)})
	}
	return append(filter, unix.SockFilter{Code: answer, K: unix.SECCOMP_RET_ALLOW})
}
