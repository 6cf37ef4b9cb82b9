#include "textflag.h"

// These are copied into the library and called by C's convention. Each finds the
// data at a fixed distance from its own start: 3072, less 256 for each before it.

TEXT clockGettime<>(SB), NOSPLIT|NOFRAME, $0
	CMPL DI, $12
	JCC  call
	LEAQ clockGettime<>+3072(SB), AX
	DECQ (AX)
	JMI  call
	MOVL DI, DI
	SHLQ $4, DI
	MOVQ 32(AX)(DI*1), DX
	MOVQ DX, (SI)
	MOVQ 40(AX)(DI*1), DX
	MOVQ DX, 8(SI)
	XORL AX, AX
	RET

call:
	MOVL $228, AX
	SYSCALL
	RET

TEXT gettimeofday<>(SB), NOSPLIT|NOFRAME, $0
	TESTQ DI, DI
	JEQ   call
	LEAQ  gettimeofday<>+2816(SB), AX
	DECQ  (AX)
	JMI   call
	MOVQ  8(AX), DX
	MOVQ  DX, (DI)
	MOVQ  16(AX), DX
	MOVQ  DX, 8(DI)
	XORL  AX, AX
	TESTQ SI, SI
	JEQ   done
	MOVQ  AX, (SI)

done:
	RET

call:
	MOVL $96, AX
	SYSCALL
	RET

TEXT time<>(SB), NOSPLIT|NOFRAME, $0
	LEAQ  time<>+2560(SB), AX
	DECQ  (AX)
	JMI   call
	MOVQ  8(AX), AX
	TESTQ DI, DI
	JEQ   done
	MOVQ  AX, (DI)

done:
	RET

call:
	MOVL $201, AX
	SYSCALL
	RET

DATA ·functions+0(SB)/8, $clockGettime<>(SB)
DATA ·functions+8(SB)/8, $gettimeofday<>(SB)
DATA ·functions+16(SB)/8, $time<>(SB)
GLOBL ·functions(SB), RODATA, $24
