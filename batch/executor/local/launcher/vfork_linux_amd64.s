#include "textflag.h"

// func vfork(number, a, b uintptr) uintptr
TEXT ·vfork(SB), NOSPLIT|NOFRAME, $0-32
	MOVQ number+0(FP), AX
	MOVQ a+8(FP), DI
	MOVQ b+16(FP), SI

	// The return address waits in a register, of which each process has its own.
	POPQ  R12
	SYSCALL
	PUSHQ R12

	MOVQ AX, ret+24(FP)
	RET
