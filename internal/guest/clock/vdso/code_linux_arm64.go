package vdso

import "debug/elf"

const (
	machine              = elf.EM_AARCH64
	version, versionHash = "LINUX_2.6.39", 0x75fcb89
)

var names = [...]string{"__kernel_clock_gettime", "__kernel_gettimeofday"}

// functions points to the code of each name. It is filled in by the assembly.
var functions [len(names)]*[functionSize]byte
