#include "textflag.h"

// func vfork(number, a, b uintptr) uintptr
TEXT ·vfork(SB), NOSPLIT|NOFRAME, $0-32
	MOVD number+0(FP), R8
	MOVD a+8(FP), R0
	MOVD b+16(FP), R1

	// The return address is in the link register, of which each process has its own.
	SVC

	MOVD R0, ret+24(FP)
	RET
