package capture

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"
)

func TestBufferKeepsBothEndsHoweverItIsWritten(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		b := Buffer{Limit: r.IntN(20)}
		var all []byte
		for range r.IntN(30) {
			chunk := make([]byte, r.IntN(12))
			for i := range chunk {
				chunk[i] = byte(len(all) + i)
			}
			all = append(all, chunk...)
			_, _ = b.Write(chunk)
			if held := len(b.head) + len(b.tail); held > 3*b.Limit {
				t.Fatalf("holds %d bytes under a limit of %d", held, b.Limit)
			}
		}
		want := all
		if dropped := len(all) - b.Limit; dropped > 0 {
			want = fmt.Appendf(nil, "%s\n[%d bytes dropped]\n%s", all[:b.Limit/2], dropped, all[b.Limit/2+dropped:])
		}
		if !bytes.Equal(b.Bytes(), want) {
			t.Fatalf("limit %d kept %q, want %q", b.Limit, b.Bytes(), want)
		}
	}
}

func TestAtMostFailsOnlyPastItsLimit(t *testing.T) {
	var out bytes.Buffer
	w := AtMost(&out, 3)
	if _, err := w.Write([]byte("abc")); err != nil {
		t.Fatal(err)
	}
	if _, err := w.Write([]byte("d")); err == nil || out.String() != "abc" {
		t.Errorf("wrote %q, %v", out.String(), err)
	}
}
