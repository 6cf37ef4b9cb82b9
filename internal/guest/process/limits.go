//go:build linux

package process

import (
	"os"
	"strconv"
	"strings"
)

// limitHits counts the times that the workload has hit its limits.
type limitHits struct {
	kills    int // processes killed for lack of memory
	refusals int // new processes refused
}

func (t *Table) limitHits() limitHits {
	return limitHits{counter(t.place.MemoryEvents, "oom_kill "), counter(t.place.ProcessEvents, "max ")}
}

func counter(events *os.File, prefix string) int {
	if events == nil {
		return 0
	}
	var buffer [512]byte
	n, _ := events.ReadAt(buffer[:], 0)
	for line := range strings.Lines(string(buffer[:n])) {
		if value, ok := strings.CutPrefix(line, prefix); ok {
			count, _ := strconv.Atoi(strings.TrimSpace(value))
			return count
		}
	}
	return 0
}
