#include "textflag.h"

// func call(number, a, b, c, d, e uintptr) uintptr
TEXT ·call(SB), NOSPLIT|NOFRAME, $0-56
	MOVQ number+0(FP), AX
	MOVQ a+8(FP), DI
	MOVQ b+16(FP), SI
	MOVQ c+24(FP), DX
	MOVQ d+32(FP), R10
	MOVQ e+40(FP), R8

	// The return address waits in a register, of which each process has its own.
	POPQ  R12
	SYSCALL
	PUSHQ R12

	MOVQ AX, ret+48(FP)
	RET
