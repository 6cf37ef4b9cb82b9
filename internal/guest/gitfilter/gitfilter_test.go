//go:build linux

package gitfilter

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestCommandsThatStoreAreToldFromThoseThatCompare(t *testing.T) {
	for line, want := range map[string]bool{
		"git add -A": true, "git -C add -c a=b --no-pager status": false, "git -c a=b add .": true, "git diff": false, "": true,
		"git update-index --refresh": false, "git update-index --add --stdin": true,
		"git commit": false, "git commit -m add": false, "git commit -qmall": false, "git commit --amend --message x": false, "git commit -uall": false,
		"git commit -qam x": true, "git commit --all": true, "git commit -m x file": true, "git commit -S -a": true,
	} {
		if got := storesFiles(strings.Fields(line)); got != want {
			t.Errorf("%q: got %v", line, got)
		}
	}
}

type unchanged struct{}

func (unchanged) clean(_ string, content *io.SectionReader) (io.Reader, error)  { return content, nil }
func (unchanged) smudge(_ string, content *io.SectionReader) (io.Reader, error) { return content, nil }

func framed(content []byte, size func() int) (packets string) {
	for len(content) > 0 {
		n := min(size(), len(content))
		packets, content = packets+fmt.Sprintf("%04x%s", n+4, content[:n]), content[n:]
	}
	return packets + "0000"
}

const opening = "0016git-filter-client\n000eversion=2\n00000015capability=clean\n0000"

func TestFilesComeBackWholeHoweverTheyAreCut(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	in, want := opening, ""
	for _, size := range []int{3 * maxPayload, 0, 1, maxPayload, maxPayload + 1, random.IntN(maxPayload)} {
		content := make([]byte, size)
		_, _ = source.Read(content)
		in += "0012command=clean\n0000" + framed(content, func() int { return 1 + random.IntN(maxPayload) })
		want += "0013status=success\n0000" + framed(content, func() int { return maxPayload }) + "0000"
	}
	var out bytes.Buffer
	if err := serve(strings.NewReader(in), &out, unchanged{}); err != nil || !strings.HasSuffix(out.String(), "capability=smudge\n0000"+want) {
		t.Errorf("got %.200q, %v", out.String(), err)
	}
}

func FuzzServe(f *testing.F) {
	f.Add(opening + "0012command=clean\n00000005x0000")
	f.Fuzz(func(t *testing.T, in string) {
		storesFiles(strings.Fields(in))
		var out bytes.Buffer
		if err := serve(strings.NewReader(in), &out, unchanged{}); err == nil && !strings.HasSuffix(out.String(), "0000") {
			t.Errorf("the answer %q is cut short", out.String())
		}
	})
}
