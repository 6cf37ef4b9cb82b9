package diskusage

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

func TestATreeTakesWhatDuSays(t *testing.T) {
	dir := t.TempDir()
	script := `head -c 300000 /dev/urandom >file; ln file again; ln -s /usr link; dd if=/dev/null of=sparse bs=1 seek=1000000000
		(for i in $(seq 200); do mkdir a b c; echo >a/f; echo >c/f; cd b; done)
		du -sk .; ls -dsk .`
	build := exec.Command("sh", "-ec", script)
	build.Dir = dir
	out, err := build.Output()
	var all, top int64
	if _, scanned := fmt.Sscan(strings.ReplaceAll(string(out), ".", ""), &all, &top); err != nil || scanned != nil {
		t.Fatalf("%q: %v, %v", out, err, scanned)
	}
	if got, err := Of(t.Context(), dir); err != nil || got != (all-top)<<10 {
		t.Errorf("got %d bytes, want %d: %v", got, (all-top)<<10, err)
	}
}
