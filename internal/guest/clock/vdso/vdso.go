//go:build linux

// Package vdso makes the shared library through which programs read the virtual
// clock. It takes the place of the kernel's own vDSO, so static programs use it
// too, and a reading costs no system call.
package vdso

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The layout of the segment. The assembly has these too.
const (
	codeOffset    = 1024 // of the first function
	functionSize  = 256  // the room for each
	dataOffset    = 4096
	scratchOffset = 8192
	size          = 16384
)

// Clocks is how many of the kernel's clock ids, from 0, the library answers for.
const Clocks = 12

// data is what the functions read.
type data struct {
	// budget counts down at each reading. Below zero the functions make the real system call,
	// which is how the scheduler notices a thread that spins on the clock.
	budget int64
	day    unix.Timeval
	_      int64
	clocks [Clocks]unix.Timespec
}

// A Library is one segment of System V shared memory, for every program to attach.
type Library struct {
	// ID is the segment's, for shmat.
	ID     int
	memory []byte
	data   *data
}

// New makes the library. It lasts as long as any process has it attached.
func New() (*Library, error) {
	id, err := unix.SysvShmGet(unix.IPC_PRIVATE, size, unix.IPC_CREAT|0o700)
	if err != nil {
		return nil, fmt.Errorf("make shared memory: %w", err)
	}
	defer unix.SysvShmCtl(id, unix.IPC_RMID, nil) //nolint:errcheck // it goes with the sandbox at the latest
	memory, err := unix.SysvShmAttach(id, 0, 0)
	if err != nil {
		return nil, fmt.Errorf("attach shared memory: %w", err)
	}
	copy(memory, headers())
	for i := range names {
		copy(memory[codeOffset+i*functionSize:], functions[i][:])
	}
	return &Library{ID: id, memory: memory, data: (*data)(unsafe.Pointer(&memory[dataOffset]))}, nil
}

// SetTime sets each clock to the value that read returns for it.
func (l *Library) SetTime(read func(clock int32) time.Duration) {
	for id := range int32(Clocks) {
		l.data.clocks[id] = unix.NsecToTimespec(int64(read(id)))
	}
	l.data.day = unix.NsecToTimeval(int64(read(unix.CLOCK_REALTIME).Truncate(time.Microsecond)))
}

// Allow lets the clock be read n times without a system call.
func (l *Library) Allow(n int64) { l.data.budget = n }

// Exhausted reports whether the clock has been read more often than Allow allowed.
func (l *Library) Exhausted() bool { return l.data.budget < 0 }

// Stage copies up to 8 KiB to where every program can read it, and returns its offset in the
// library. It stays there until the next call.
func (l *Library) Stage(content []byte) uint64 {
	copy(l.memory[scratchOffset:], content)
	return scratchOffset
}

// A definition is an ELF version definition, followed by its name. The first one stands for
// the library itself.
type definition struct {
	revision, flags, index, count uint16
	hash, toName, toNext          uint32
	name, _                       uint32
}

// headers returns the start of an ELF library that exports the functions.
func headers() []byte {
	const (
		programOffset     = 64
		dynamicOffset     = 192
		hashOffset        = 384
		symbolOffset      = 448
		versionsOffset    = 576
		definitionsOffset = 640
		stringOffset      = 768

		soname = "linux-vdso.so.1"
	)
	strings, symbols := []byte("\x00"+soname+"\x00"+version+"\x00"), []elf.Sym64{{}}
	hash := []uint32{1, uint32(len(names) + 1), uint32(len(names)), 0} // one bucket, whose chain has every symbol
	definitions := []definition{
		{revision: 1, flags: 1, index: 1, count: 1, toName: 20, toNext: 28, name: 1},
		{revision: 1, index: 2, count: 1, hash: versionHash, toName: 20, name: uint32(len(soname)) + 2},
	}
	versions := []uint16{0}
	for i, name := range names {
		versions = append(versions, 2)
		symbols = append(symbols, elf.Sym64{
			Name: uint32(len(strings)), Info: elf.ST_INFO(elf.STB_GLOBAL, elf.STT_FUNC), Shndx: 1,
			Value: uint64(codeOffset + i*functionSize), Size: functionSize,
		})
		strings, hash = append(strings, name+"\x00"...), append(hash, uint32(i))
	}
	dynamic := []elf.Dyn64{
		{Tag: int64(elf.DT_SONAME), Val: 1}, {Tag: int64(elf.DT_HASH), Val: hashOffset},
		{Tag: int64(elf.DT_SYMTAB), Val: symbolOffset}, {Tag: int64(elf.DT_SYMENT), Val: elf.Sym64Size},
		{Tag: int64(elf.DT_STRTAB), Val: stringOffset}, {Tag: int64(elf.DT_STRSZ), Val: uint64(len(strings))},
		{Tag: int64(elf.DT_VERSYM), Val: versionsOffset}, {Tag: int64(elf.DT_VERDEF), Val: definitionsOffset}, {Tag: int64(elf.DT_VERDEFNUM), Val: 2}, {},
	}
	dynamicSize := uint64(binary.Size(dynamic))
	file := make([]byte, codeOffset)
	for offset, part := range map[int]any{
		0: elf.Header64{
			Ident: [16]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)},
			Type:  uint16(elf.ET_DYN), Machine: uint16(machine), Version: uint32(elf.EV_CURRENT),
			Phoff: programOffset, Ehsize: 64, Phentsize: 56, Phnum: 2, Shentsize: 64,
		},
		programOffset: []elf.Prog64{
			{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_X), Filesz: dataOffset, Memsz: dataOffset, Align: 4096},
			{
				Type: uint32(elf.PT_DYNAMIC), Flags: uint32(elf.PF_R), Off: dynamicOffset, Vaddr: dynamicOffset,
				Filesz: dynamicSize, Memsz: dynamicSize, Align: 8,
			},
		},
		dynamicOffset: dynamic, hashOffset: hash, symbolOffset: symbols, stringOffset: strings,
		versionsOffset: versions, definitionsOffset: definitions,
	} {
		if _, err := binary.Encode(file[offset:], binary.LittleEndian, part); err != nil {
			panic(err) // the parts are constant
		}
	}
	return file
}
