package supervisor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentbox/agentbox"
)

// logFile is the supervisor's stderr since the sandbox last booted.
const logFile = "supervisor.log"

const reasonPrefix = "stopped: "

// logStopReason notes why the lease ended, if the sandbox was stopped for what it
// wrote. There may have been no client to tell.
func logStopReason(reason error) {
	if errors.Is(reason, agentbox.ErrDiskFull) || errors.Is(reason, agentbox.ErrDiskLimit) {
		fmt.Fprintln(os.Stderr, reasonPrefix+reason.Error())
	}
}

// StopReason returns what was noted of the end of the last boot of the sandbox in dir, or "".
func StopReason(dir string) string {
	log, _ := os.ReadFile(filepath.Join(dir, logFile))
	for line := range strings.Lines(string(log)) {
		if reason, ok := strings.CutPrefix(line, reasonPrefix); ok {
			return strings.TrimSpace(reason)
		}
	}
	return ""
}
