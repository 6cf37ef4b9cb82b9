package vdso

import "debug/elf"

const (
	machine              = elf.EM_X86_64
	version, versionHash = "LINUX_2.6", 0x3ae75f6
)

var names = [...]string{"__vdso_clock_gettime", "__vdso_gettimeofday", "__vdso_time"}

// functions points to the code of each name. It is filled in by the assembly.
var functions [len(names)]*[functionSize]byte
