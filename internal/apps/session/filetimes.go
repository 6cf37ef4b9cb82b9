package session

import (
	"context"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/agentbox/agentbox"
)

// fileTime is when every file was last changed, for an application in real time.
// It is in a past year, so file dialogs show it the same way on any day.
const fileTime = "2020-01-01T00:00:00Z"

// Setting a file's time copies it into the sandbox, so only this much is done:
// first what lies nearest the top, where a file dialog opens, and there the smallest.
const (
	maxDatedFiles = 2000
	maxDatedBytes = 128 << 20
)

// setTimes gives the time $2 to what lies below $1, up to $3 files and $4 bytes.
// It leaves alone what matches the arguments after those, and what cannot be changed.
// The insides of .git and .agentbox differ between checkouts, and would shift the limits.
const setTimes = `
top=$1 time=$2 files=$3 bytes=$4; shift 4
for depth in 0 1 2 3 4 5 6 7 8; do
	find "$top" -maxdepth $depth \( -path '*/.git/*' -o -path '*/.agentbox/*' "$@" \) -prune -o -printf '%d %s %y %p\0' |
		grep -z "^$depth " | sort -z -k2,2n -k4
done | head -z -n "$files" | while IFS= read -r -d '' line; do
	line=${line#* }; size=${line%% *}; line=${line#* }
	if [ "${line%% *}" = f ]; then
		((size <= bytes)) || continue
		((bytes -= size))
	fi
	printf '%s\0' "${line#* }"
done | xargs -0 touch --no-create --no-dereference --date "$time" --
exit 0`

// fixFileTimes makes a file dialog show the same for the home folder and the
// application's files, whenever they were checked out and the sandbox was made.
func (s *Session) fixFileTimes(ctx context.Context, mounts []agentbox.Mount) error {
	top, excluded := homeDir, []string{}
	// A folder that the user mounts may be the real one on the host.
	for _, mount := range mounts {
		if mount.Access == agentbox.CopyOnWrite {
			continue
		}
		if target := path.Clean(mount.Target); strings.HasPrefix(appDir, target+"/") {
			top = appDir
		} else {
			excluded = append(excluded, "-o", "-samefile", target)
		}
	}
	args := []string{"env", "LC_ALL=C", "bash", "-c", setTimes, "bash", top, fileTime, strconv.Itoa(maxDatedFiles), strconv.Itoa(maxDatedBytes)}
	if _, err := s.Runner.Output(ctx, append(args, excluded...)...); err != nil {
		return fmt.Errorf("set the times of the application's files: %w", err)
	}
	return nil
}
