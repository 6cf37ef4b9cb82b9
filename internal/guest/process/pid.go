//go:build linux

package process

import (
	"bytes"
	"io"
	"strconv"
)

// innerPID translates a process id of the guest's to the one that the workload sees. It
// returns 0 if the process has exited.
func (t *Table) innerPID(pid int) int {
	file, err := t.openProc(strconv.Itoa(pid) + "/status")
	if err != nil {
		return 0
	}
	defer file.Close()
	status, err := io.ReadAll(file)
	if err != nil {
		return 0
	}
	// A kernel that lacks the line has no nested namespaces either.
	if _, line, nested := bytes.Cut(status, []byte("\nNSpid:")); nested {
		line, _, _ = bytes.Cut(line, []byte("\n"))
		pid, _ = strconv.Atoi(string(line[bytes.LastIndexByte(line, '\t')+1:]))
	}
	return pid
}
