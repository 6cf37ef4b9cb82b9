//go:build linux

package namespaces

import (
	"encoding/binary"
	"runtime"
)

// idleProgram returns an executable that sleeps for ever. As the workload's
// PID 1 it has nothing else to do, and with no signal handler nothing inside
// can kill it. A Go program in its place would cost a millisecond and a megabyte.
func idleProgram() []byte {
	machine, code := uint16(62), []byte{ // x86-64
		0xb8, 34, 0, 0, 0, // mov eax, SYS_pause
		0x0f, 0x05, // syscall
		0xeb, 0xf7, // jmp to the start
	}
	if runtime.GOARCH == "arm64" {
		machine = 183
		code, _ = binary.Append(nil, binary.LittleEndian, []uint32{
			0xd2800000, 0xd2800001, 0xd2800002, 0xd2800003, // mov x0 to x3, 0
			0xd2800928, // mov x8, SYS_ppoll
			0xd4000001, // svc 0
			0x17fffffa, // b to the start
		})
	}
	const base, headerSize, segmentSize = 0x400000, 64, 56
	size := uint64(headerSize + segmentSize + len(code))
	file := []byte("\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00") // 64 bits, little-endian
	for _, fields := range []any{
		[]uint16{2, machine}, uint32(1), // an executable, of version 1
		[]uint64{base + headerSize + segmentSize, headerSize, 0}, uint32(0), // entry, segments, no sections, no flags
		[]uint16{headerSize, segmentSize, 1, 0, 0, 0}, // one segment,
		[]uint32{1, 5}, // loaded to be read and run,
		[]uint64{0, base, base, size, size, 0x10000}, // which is the whole file
	} {
		file, _ = binary.Append(file, binary.LittleEndian, fields)
	}
	return append(file, code...)
}
