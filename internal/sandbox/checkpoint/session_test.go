package checkpoint

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/fault"
)

func (r *rig) packs() []string {
	packs, _ := filepath.Glob(r.path("folders/*/*" + packSuffix))
	return packs
}

func (r *rig) size() int64 {
	size, _ := packSizes(r.path("folders", folderKey(r.dir)))
	return size
}

// trustAll makes the store take it that every file was old when it was last read.
func (r *rig) trustAll() {
	f, err := r.lockFolder(r.Context(), folderKey(r.dir))
	must(r, err)
	defer f.close()
	later := f.latest
	later.Time = time.Now().Add(time.Hour)
	must(r, f.saveLatest(later))
}

func TestOnlyWhatChangedIsStored(t *testing.T) {
	r := newRig(t, "mkdir a b; for i in $(seq 200); do echo $i >a/$i; done; seq 900000 >b/log; cp b/log b/copy")
	r.session("")
	size, packs := r.size(), r.packs()
	if r.session("ls"); size > 7<<20 {
		t.Errorf("a copy was stored twice: %d bytes", size)
	}
	same(t, r.packs(), packs)
	if r.session("echo more >>b/log"); r.size()-size > pieceSize {
		t.Errorf("a line took %d bytes", r.size()-size)
	}
}

func TestUnchangedSparesTheWalk(t *testing.T) {
	r := newRig(t, "echo old >a")
	r.session("")
	walked := false
	r.folder.Skip = func(string, bool) bool { walked = true; return false }
	first, _, err := r.Begin(t.Context(), "box", "first", []Folder{r.folder}, true)
	must(t, err)
	same(t, walked, false)
	// What another session's checkpoint has seen is still a change of this one's.
	r.session("echo new >a")
	walked = false
	changes, _, err := first.End(t.Context(), true)
	if err != nil || walked || len(changes) != 1 {
		t.Errorf("got %v and %v, and walked: %v", changes, err, walked)
	}
}

func TestAChangeIsSeenThoughItsTimeIsSetBack(t *testing.T) {
	r := newRig(t, "echo old >a; touch -r a ../stamp")
	s, _ := r.begin()
	r.trustAll()
	for was := r.sh("stat -c %z a"); r.sh("stat -c %z a") == was; {
		r.sh("echo new >a; touch -r ../stamp a")
	}
	_, err := s.Turn(t.Context(), false)
	must(t, err)
	same(t, len(r.history()), 2)
}

func TestAFileThatHadJustChangedIsReadAgain(t *testing.T) {
	now := time.Unix(1_800_000_000, 123_456_789)
	for age, want := range map[time.Duration]bool{-time.Hour: false, 4 * time.Millisecond: false, time.Second: true, 1_123_456_789: false, 3_123_456_789: true} {
		same(t, stamp{ctime: now.Add(-age).UnixNano()}.settledBy(now), want)
	}
}

func TestAWriteThroughAMappingIsSeenAtTheEnd(t *testing.T) {
	r := newRig(t, "printf old >a")
	s, _ := r.begin()
	file, err := os.OpenFile(r.dir+"/a", os.O_RDWR, 0)
	must(t, err)
	defer file.Close()
	mapped, err := unix.Mmap(int(file.Fd()), 0, 3, unix.PROT_WRITE, unix.MAP_SHARED)
	must(t, err)
	copy(mapped, "old") // only the first write to a page changes the file's times
	_, err = s.Turn(t.Context(), false)
	must(t, err)
	r.trustAll()
	copy(mapped, "new")
	must(t, unix.Munmap(mapped))
	changes, _ := r.end(s)
	same(t, changes, []string{"modified a"})
}

func TestALostOrDamagedPackIsNotReliedOn(t *testing.T) {
	for _, damage := range []func(string) error{os.Remove, func(pack string) error { return os.Truncate(pack, 10) }} {
		r := newRig(t, "echo old >a")
		r.session("")
		first := r.packs()[0]
		r.session("echo b >b")
		r.trustAll()
		must(t, damage(first))
		r.session("rm a")
		r.undo("")
		same(t, r.sh("cat a"), "old")
	}
}

func TestDamagedContentIsNotRestored(t *testing.T) {
	r := newRig(t, "echo precious >a; echo old >b")
	r.session("echo new | tee a >b")
	for _, pack := range r.packs() {
		r.sh("sed -i s/precious/preciouz/ " + pack)
	}
	if _, err := r.Undo(t.Context(), r.planned(""), ""); !errors.Is(err, errMissing) {
		t.Errorf("got %v", err)
	}
	same(t, r.sh("cat a b; ls -A"), "new\nnew\na\nb")
}

func (r *rig) junk(name string, size int) {
	data := make([]byte, size)
	rand.Read(data)
	must(r, os.WriteFile(r.dir+"/"+name, data, 0o644))
}

func TestAFloodNeitherEvictsNorFillsTheDisk(t *testing.T) {
	r := newRig(t, "echo old >a")
	r.limit(`{"size": "4MiB"}`)
	r.session("echo older >a")
	s, _ := r.begin()
	var notes []string
	for i := range 60 {
		r.junk(fmt.Sprint("junk", i), 200<<10)
		more, err := s.Turn(t.Context(), false)
		must(t, err)
		notes = append(notes, more...)
	}
	r.sh("echo new >a")
	changes, _ := r.end(s)
	_, err := r.Collect(t.Context(), false)
	if must(t, err); r.size() > 1200<<10 || len(changes) != 61 {
		t.Errorf("%d bytes are stored, for %d changes", r.size(), len(changes))
	}
	mentions(t, notes, "over the limits")
	r.undo(r.history()[0].ID)
	same(t, r.sh("cat a"), "old")
}

func TestTurnsAreLimitedInNumber(t *testing.T) {
	lower(t, &maxTurns, 3)
	r := newRig(t, "")
	s, _ := r.begin()
	var notes []string
	for i := range 12 {
		if i%2 == 0 {
			r.junk("a", 10)
		}
		more, err := s.Turn(t.Context(), i%2 == 1)
		must(t, err)
		notes = append(notes, more...)
	}
	_, _, err := s.End(t.Context(), true)
	must(t, err)
	same(t, []int{len(r.history()), len(notes)}, []int{5, 1})
	same(t, steps(r.planned("")), []string{"delete a"}) // and not as changed since
}

func TestSmallFilesComeFirstWhenNotAllFit(t *testing.T) {
	r := newRig(t, "echo old >z")
	r.limit(`{"size": "4MiB"}`)
	for i := range 10 {
		r.junk(fmt.Sprint("data", i), 400<<10)
	}
	for range 3 {
		s, notes := r.begin()
		mentions(t, notes, "data5, data6, data7, data8, data9 (over the limits")
		r.end(s)
	}
	r.session("rm z data0")
	same(t, steps(r.undo("")), []string{"restore data0", "restore z"})
}

func TestAFullDiskOrTooManyFilesIsSaid(t *testing.T) {
	r := newRig(t, "mkdir many; echo a >a; touch many/1 many/2 many/3")
	lower(t, &spareRoom, func(string) (int64, error) { return 0, nil })
	lower(t, &maxEntries, 4)
	_, notes := r.begin()
	mentions(t, notes, "a, many (over the limits of checkpoints, or too large for the free space")
	maxEntries = 1
	if _, _, err := r.Begin(t.Context(), "", "sh", []Folder{r.folder}, false); err == nil || len(fault.Hints(err)) == 0 {
		t.Errorf("got %v", err)
	}
}

func TestOldSessionsAreCollected(t *testing.T) {
	lower(t, &maxIdle, 2)
	r := newRig(t, "")
	r.limit(`{"size": "2MiB"}`)
	for range 25 {
		s, _ := r.begin()
		r.junk("a", 200<<10)
		if r.end(s); r.size() > 2<<20 {
			t.Fatalf("%d bytes are stored", r.size())
		}
	}
	last := r.history()[len(r.history())-2].ID
	for range 5 {
		r.session("")
	}
	_, err := r.Collect(t.Context(), false)
	must(t, err)
	all := r.history()
	same(t, all[len(all)-6].ID, last)
	for _, c := range all[:4] {
		r.undo(c.ID)
	}
}

func TestSessionsExpireUnlessTheyAreRunning(t *testing.T) {
	r := newRig(t, "echo hunter2 >a")
	r.session("echo old >a")
	running, _ := r.begin()
	for _, dir := range []string{openLogs, endedLogs} {
		paths, _ := r.logPaths(dir)
		data, err := os.ReadFile(paths[0])
		must(t, err)
		must(t, os.WriteFile(paths[0], []byte(strings.ReplaceAll(string(data), `"time":"20`, `"time":"19`)), 0o600))
	}
	freed, err := r.Collect(t.Context(), false)
	if err != nil || freed == 0 || len(r.history()) != 1 || strings.Contains(string(r.stored()), "hunter2") {
		t.Errorf("freed %d with %v, and kept %v", freed, err, r.history())
	}
	r.sh("rm a")
	r.end(running)
	r.undo("")
	_, err = r.Collect(t.Context(), true)
	must(t, err)
	same(t, r.sh("cat a; find "+r.path()+" -size +0 -type f"), "old")
}

func TestBadLimitsAreRefused(t *testing.T) {
	r := newRig(t, "")
	for _, settings := range []string{`{"size": "lots"}`, `{"size": 5}`, `{"days": 0}`, `{"age": 1}`} {
		r.limit(settings)
		if _, _, err := r.Begin(t.Context(), "", "sh", []Folder{r.folder}, false); err == nil || !strings.Contains(err.Error(), "config.yaml line 1") {
			t.Errorf("%s: got %v", settings, err)
		}
	}
}

func TestSessionsAndCollectionsRunAtOnce(t *testing.T) {
	lower(t, &maxIdle, 0)
	r := newRig(t, "echo kept >kept")
	var all sync.WaitGroup
	for i := range 4 {
		all.Go(func() {
			store := In(r.dirs)
			for j := range 20 {
				s, _, err := store.Begin(t.Context(), "", "sh", []Folder{r.folder}, false)
				if err == nil {
					err = os.WriteFile(fmt.Sprint(r.dir, "/", i), fmt.Append(nil, j), 0o644)
					_, _, ending := s.End(t.Context(), false)
					_, collecting := store.Collect(t.Context(), false)
					err = errors.Join(err, ending, collecting)
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
	logs, err := r.logs(nil)
	must(t, err)
	v, err := r.openView(t.Context(), logs[0])
	must(t, err)
	defer v.close()
	for _, l := range logs {
		for _, p := range l.points {
			must(t, v.stores[0].visit(p.States[0], map[hash]bool{}, v.stores[0].has))
		}
	}
	if len(logs) != 80 || len(r.packs()) > maxSmallPacks {
		t.Errorf("there are %d logs and %d packs", len(logs), len(r.packs()))
	}
}

func TestTheStoreIsPrivate(t *testing.T) {
	r := newRig(t, "echo a >a")
	r.session("rm a")
	r.undo("")
	same(t, r.sh("find "+r.path()+" -perm /077"), "")
}

// BenchmarkSession takes its folder from $FOLDER, or else an empty one.
func BenchmarkSession(b *testing.B) {
	r := newRig(b, "")
	if dir := os.Getenv("FOLDER"); dir != "" {
		r.folder = Folder{Path: dir, Skip: func(path string, _ bool) bool { return path == dir+"/.git" }}
	}
	start := time.Now()
	s, _ := r.begin()
	r.end(s)
	first := time.Since(start)
	for b.Loop() {
		s, _ := r.begin()
		_, _, err := s.End(b.Context(), true)
		must(b, err)
	}
	b.ReportMetric(first.Seconds(), "s/first")
}
