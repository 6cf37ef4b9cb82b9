package gitbox

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

//go:embed import.sh
var importScript string

// The limits on what one tip brings. Tests lower them.
var (
	maxImportBytes   int64 = 16 << 30 // packed, and again unpacked
	maxImportListing       = 256 << 20
)

// importStepTimeout ends a step that waits on something that the sandbox has planted.
const importStepTimeout = 30 * time.Minute

// Incoming are commits that a sandbox has made.
type Incoming struct {
	// Objects is the path, in the throwaway sandbox, of an untrusted folder of objects. Without
	// one, Pack has them.
	Objects string
	Pack    io.Reader
	// Tips are the hashes of commits or tags.
	Tips []string
	// GitDir is the host's path of the sandbox's git folder, which has its LFS objects.
	GitDir string
	// Repo and Config are the user's, as the host has them.
	Repo   gitrepo.Repo
	Config gitrepo.Config
}

// A refusal is an error that lies in the commits, not in the machine.
type refusal struct{ error }

// Import checks what the tips need and stores it durably in the user's repository, which must be
// where g's commands start, with its git folder writable. It changes no ref.
//
// It returns the reason for each tip that it refuses. Nothing that only those need is stored.
// Git reads neither side's settings meanwhile, so it runs no program that they name, and fetches nothing.
func (g Git) Import(ctx context.Context, in Incoming) (refused map[string]error, err error) {
	im := &importer{git: g, Incoming: in, refused: map[string]error{}}
	tips := slices.Compact(slices.Sorted(slices.Values(in.Tips)))
	if bad := slices.IndexFunc(tips, func(tip string) bool { return !gitrepo.IsHash(tip) }); bad >= 0 {
		return nil, fmt.Errorf("import commits: %.80q is no hash", tips[bad])
	}
	if len(tips) == 0 {
		return im.refused, nil
	}
	err = im.prepare(ctx, tips[0])
	if reason, ok := errors.AsType[refusal](err); ok {
		for _, tip := range tips {
			im.refused[tip] = fault.Input(reason.error)
		}
		return im.refused, nil
	}
	if err == nil {
		err = im.takeEach(ctx, tips)
	}
	if err != nil {
		return nil, fmt.Errorf("import commits: %w", err)
	}
	return im.refused, nil
}

type importer struct {
	git Git
	Incoming
	quarantine string // a folder of the throwaway sandbox's own
	refused    map[string]error
}

// An object is one that the user's refs do not reach.
type object struct {
	kind string
	size int64
}

// step runs a function of import.sh.
func (im *importer) step(ctx context.Context, input io.Reader, output io.Writer, name string, args ...string) error {
	command := im.git.Command(".", importScript, append([]string{im.quarantine, name}, args...)...)
	command.Stdin, command.Stdout, command.Timeout = input, output, importStepTimeout
	result, err := im.git.Runner.Run(ctx, command)
	if err != nil {
		return err
	}
	// The script exits with this status where the fault lies in what it was given.
	const refusedStatus = 65
	if result.ExitCode == refusedStatus {
		said := strings.TrimSpace(string(result.Stderr[:min(len(result.Stderr), 500)]))
		return refusal{fmt.Errorf("git does not accept it: %s", fault.Printable(strings.ReplaceAll(said, "\n", "; ")))}
	}
	return result.Err()
}

// ask is step for a function that reads lines and prints a listing.
func (im *importer) ask(ctx context.Context, lines []string, name string, args ...string) (string, error) {
	var input strings.Builder
	for _, line := range lines {
		input.WriteString(line + "\n")
	}
	return im.list(ctx, input.String(), name, args...)
}

func (im *importer) list(ctx context.Context, input, name string, args ...string) (string, error) {
	var out listing
	err := im.step(ctx, strings.NewReader(input), &out, name, args...)
	if out.full {
		return "", refusal{fmt.Errorf("the list of its objects or changes is over the limit of %d MiB", maxImportListing>>20)}
	}
	return out.text.String(), err
}

// A listing fails once it is over the limit, which ends the command that writes it.
type listing struct {
	text strings.Builder
	full bool
}

func (l *listing) Write(p []byte) (int, error) {
	if l.full = l.full || l.text.Len()+len(p) > maxImportListing; l.full {
		return 0, io.ErrShortWrite
	}
	return l.text.Write(p)
}

func (im *importer) prepare(ctx context.Context, exampleHash string) error {
	refs, err := gitrepo.ReadRefs(im.Repo)
	if err != nil {
		return err
	}
	known := slices.DeleteFunc(slices.Sorted(maps.Values(refs)), func(value string) bool { return !gitrepo.IsHash(value) })
	format := "sha1"
	if len(exampleHash) == 64 {
		format = "sha256"
	}
	out, err := im.ask(ctx, slices.Compact(known), "prepare", format, im.Objects)
	if im.quarantine = strings.TrimSpace(out); err != nil || im.Pack == nil {
		return err
	}
	return im.step(ctx, im.Pack, nil, "receive", strconv.FormatInt(maxImportBytes, 10))
}

// takeEach takes the tips together if it can, and otherwise halves them until it has found
// those to refuse.
func (im *importer) takeEach(ctx context.Context, tips []string) error {
	err := im.take(ctx, tips)
	reason, isRefusal := errors.AsType[refusal](err)
	switch {
	case !isRefusal:
		return err
	case len(tips) == 1:
		im.refused[tips[0]] = fault.Input(reason.error)
		return nil
	}
	if err := im.takeEach(ctx, tips[:len(tips)/2]); err != nil {
		return err
	}
	return im.takeEach(ctx, tips[len(tips)/2:])
}

func (im *importer) take(ctx context.Context, tips []string) error {
	// A partial clone lacks objects that sound trees name. The walk from the tips still finds
	// any that the new commits themselves lack.
	strictness := "--strict"
	if slices.ContainsFunc(im.Config, func(s gitrepo.Setting) bool {
		return s.Key == "extensions.partialclone" || strings.HasPrefix(s.Key, "remote.") && strings.HasSuffix(s.Key, ".promisor")
	}) {
		strictness = "--fsck-objects"
	}
	out, err := im.ask(ctx, tips, "examine", strictness, strconv.FormatInt(maxImportBytes, 10))
	if err != nil || out == "" {
		return err
	}
	objects, total := map[string]object{}, int64(0)
	for fields := strings.Fields(out); len(fields) >= 3; fields = fields[3:] {
		size, err := strconv.ParseInt(fields[2], 10, 64)
		if err != nil {
			return fmt.Errorf("git listed %.80q, which is no size", fields[2])
		}
		if objects[fields[0]], total = (object{fields[1], size}), total+size; total > maxImportBytes {
			return refusal{fmt.Errorf("its new objects are over the limit of %d MiB", maxImportBytes>>20)}
		}
	}
	if err := im.checkFilters(ctx, objects); err != nil {
		return err
	}
	if err := im.copyLFS(ctx, objects); err != nil {
		return err
	}
	// As after a fetch, a few objects are stored loose, so that small packs do not pile up.
	const manyObjects, manyBytes = 100, 32 << 20
	form := "pack"
	if len(objects) < manyObjects && total < manyBytes {
		form = "loose"
	}
	_, err = im.ask(ctx, tips, "store", form, im.Config.Get("core.sharedrepository"))
	return err
}
