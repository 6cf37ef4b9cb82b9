#include "textflag.h"

// These are copied into the library and called by C's convention. Each finds the
// data at a fixed distance from its own start: 3072, less 256 for each before it.

TEXT clockGettime<>(SB), NOSPLIT|NOFRAME, $0
start:
	ADR   start, R2
	CMPW  $12, R0
	BHS   call
	ADD   $3072, R2
	MOVD  (R2), R3
	SUBS  $1, R3
	MOVD  R3, (R2)
	BMI   call
	MOVWU R0, R0
	ADD   R0<<4, R2
	LDP   32(R2), (R3, R4)
	STP   (R3, R4), (R1)
	MOVD  ZR, R0
	RET

call:
	MOVD $113, R8
	SVC
	RET

TEXT gettimeofday<>(SB), NOSPLIT|NOFRAME, $0
start:
	ADR  start, R2
	CBZ  R0, call
	ADD  $2816, R2
	MOVD (R2), R3
	SUBS $1, R3
	MOVD R3, (R2)
	BMI  call
	LDP  8(R2), (R3, R4)
	STP  (R3, R4), (R0)
	MOVD ZR, R0
	CBZ  R1, done
	MOVD ZR, (R1)

done:
	RET

call:
	MOVD $169, R8
	SVC
	RET

DATA ·functions+0(SB)/8, $clockGettime<>(SB)
DATA ·functions+8(SB)/8, $gettimeofday<>(SB)
GLOBL ·functions(SB), RODATA, $16
