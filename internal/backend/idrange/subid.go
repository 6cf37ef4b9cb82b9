package idrange

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
)

const (
	maxFileBytes = 16 << 20
	maxBlocks    = 100 // their map must fit in one page
)

// A kind is uids or gids.
type kind struct{ file, program, mapping string }

var (
	uids = kind{"/etc/subuid", "newuidmap", "uid_map"}
	gids = kind{"/etc/subgid", "newgidmap", "gid_map"}
)

const installHint = "install it: sudo apt-get install uidmap, or sudo dnf install shadow-utils"

// find returns the first Size ids that the kind's file gives a user, whose own id of this kind is own.
func (k kind) find(name, uid string, own int) (Blocks, error) {
	text := readText(k.file)
	blocks := choose(parse(text, name, uid), own)
	_, missing := k.path()
	if count := blocks.count(); count < Size {
		reason := fmt.Errorf("%s gives %s no ids", k.file, name)
		if count > 0 {
			reason = fmt.Errorf("%s gives %s %d ids, and %d are needed", k.file, name, count, Size)
		}
		free := Blocks{{firstFree(readText(uids.file) + "\n" + readText(gids.file)), Size + 1}}
		err := fault.Hint(reason, "add them: "+Range{free, free}.Command())
		if missing != nil {
			err = fault.Hint(err, k.program+" is missing too; "+installHint)
		}
		return nil, err
	}
	if mapping := readText("/proc/self/" + k.mapping); mapping != "" && !covers(mapping, blocks) {
		return nil, fault.Hint(fmt.Errorf("agentbox runs in a user namespace that lacks the ids %s of %s", blocks, k.file),
			"give the container that it runs in those ids, or run it on the host")
	}
	return blocks, missing
}

// path finds the kind's program. The janitor has no PATH.
func (k kind) path() (string, error) {
	for _, name := range []string{k.program, "/usr/bin/" + k.program, "/run/wrappers/bin/" + k.program} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", fault.Hint(errors.New(k.program+" is not installed"), installHint)
}

// readText returns "" for a file that cannot be read, which gives nobody an id.
func readText(name string) string {
	f, err := os.Open(name)
	if err != nil {
		return ""
	}
	defer f.Close()
	text, _ := io.ReadAll(io.LimitReader(f, maxFileBytes))
	return string(text)
}

// parseLine reads OWNER:FIRST:COUNT. Like newuidmap, it takes octal and hexadecimal numbers too.
func parseLine(line string) (owner string, b Block, ok bool) {
	fields := strings.Split(strings.TrimSuffix(line, "\n"), ":")
	if len(fields) != 3 {
		return "", b, false
	}
	first, errFirst := strconv.ParseUint(fields[1], 0, 32)
	count, errCount := strconv.ParseUint(fields[2], 0, 32)
	if errFirst != nil || errCount != nil || first+count > math.MaxUint32 {
		return "", b, false
	}
	return fields[0], Block{int(first), int(count)}, true
}

// parse returns the blocks of the owners named, in the file's order. It skips lines that make no sense.
func parse(text string, owners ...string) (blocks Blocks) {
	for line := range strings.Lines(text) {
		if owner, b, ok := parseLine(line); ok && slices.Contains(owners, owner) {
			blocks = append(blocks, b)
		}
	}
	return blocks
}

// choose returns up to Size of the ids offered, each once, and neither own nor 0.
// The earliest come first, so that a line added to the file changes nothing.
func choose(offered Blocks, own int) (chosen Blocks) {
	for _, b := range offered {
		free := Blocks{b}
		for _, taken := range append(Blocks{{0, 1}, {own, 1}}, chosen...) {
			free = free.without(taken)
		}
		for _, b := range free {
			if b.Count = min(b.Count, Size-chosen.count()); b.Count > 0 && len(chosen) < maxBlocks {
				chosen = append(chosen, b)
			}
		}
	}
	return chosen
}

func (blocks Blocks) count() (n int) {
	for _, b := range blocks {
		n += b.Count
	}
	return n
}

func (blocks Blocks) without(taken Block) (rest Blocks) {
	for _, b := range blocks {
		end := b.First + b.Count
		if below := min(end, taken.First) - b.First; below > 0 {
			rest = append(rest, Block{b.First, below})
		}
		if above := max(b.First, taken.First+taken.Count); above < end {
			rest = append(rest, Block{above, end - above})
		}
	}
	return rest
}

// covers reports whether the namespace with this uid_map or gid_map has all of the blocks' ids.
func covers(mapping string, blocks Blocks) bool {
	for line := range strings.Lines(mapping) {
		var b Block
		if _, err := fmt.Sscan(line, &b.First, new(int), &b.Count); err == nil {
			blocks = blocks.without(b)
		}
	}
	return len(blocks) == 0
}

// firstFree returns the lowest id, from where useradd starts, that begins a free block of Size+1 ids.
func firstFree(text string) int {
	free := Blocks{{100000, LentID - 100000}}
	for line := range strings.Lines(text) {
		if _, b, ok := parseLine(line); ok && b.Count > 0 {
			free = free.without(b)
		}
	}
	if i := slices.IndexFunc(free, func(b Block) bool { return b.Count > Size }); i >= 0 {
		return free[i].First
	}
	return 100000
}
