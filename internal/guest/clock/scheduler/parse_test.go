//go:build linux

package scheduler

import (
	"encoding/binary"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

func request(major, minor byte, words ...uint32) []byte {
	return append([]byte{major, minor, byte(len(words) + 1), 0}, bytesOf(words)...)
}

func TestOnlyPicturesOnAWindowCountAsDrawing(t *testing.T) {
	const window, pixmap = 7, 8
	rapid.Check(t, func(t *rapid.T) {
		width, height := rapid.Uint32Range(1, 2000).Draw(t, "width"), rapid.Uint32Range(1, 2000).Draw(t, "height")
		target, size := rapid.SampledFrom([]uint32{window, pixmap}).Draw(t, "target"), width|height<<16
		draw := rapid.SampledFrom([][]byte{
			request(62, 0, pixmap, target, 0, 0, 0, size),
			request(72, 2, target, 0, size, 0, 24),
			request(130, 3, target, 0, 0, 0, size, 0, 0, 0, 0),
		}).Draw(t, "request")
		others := slices.Repeat(request(43, 0), rapid.IntRange(0, 9).Draw(t, "others"))
		want := 0
		if target == window {
			want = int(width * height)
		}
		if got := scanRequests(slices.Concat(request(1, 24, window, 1, 0), others, draw), map[uint32]bool{}); got != want {
			t.Fatalf("the area is %d, want %d", got, want)
		}
	})
}

func FuzzScanRequests(f *testing.F) {
	f.Add(slices.Concat(request(1, 24, 7, 1, 0), request(72, 2, 7, 0, 1<<16|1, 0, 24)))
	f.Fuzz(func(t *testing.T, requests []byte) {
		if area := scanRequests(requests, map[uint32]bool{0: true}); area < 0 {
			t.Errorf("the area is %d", area)
		}
	})
}

func entry(name string, position uint64) []byte {
	size := (19 + len(name) + 8) &^ 7
	e := binary.LittleEndian.AppendUint16(bytesOf([]uint64{uint64(len(name)), position}), uint16(size))
	return append(append(append(e, 0), name...), make([]byte, size-19-len(name))...)
}

func TestEntriesAreSortedAndPositionsStay(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOf(rapid.StringMatching(`[a-zé.]{1,20}`)).Draw(t, "names")
		list := func(names []string) (list []byte) {
			for i, name := range names {
				list = append(list, entry(name, uint64(i))...)
			}
			return list
		}
		if got := sortEntries(list(names)); !slices.Equal(got, list(slices.Sorted(slices.Values(names)))) {
			t.Fatalf("got %q", got)
		}
	})
}

func FuzzSortEntries(f *testing.F) {
	f.Add(slices.Concat(entry("b", 1), entry("a", 2)))
	f.Fuzz(func(t *testing.T, list []byte) {
		if got := sortEntries(list); len(got) != len(list) {
			t.Errorf("%d bytes became %d", len(list), len(got))
		}
	})
}

func TestAFileGetsTheTimeOfTheInstantInWhichItChanged(t *testing.T) {
	f := fileTimes{marks: []mark{{100, 1}, {200, 2}, {300, 3}}}
	for real, want := range map[int64]int64{0: 1, 100: 1, 101: 2, 300: 3, 301: 9} {
		if got := f.translate(unix.NsecToTimespec(real), 9); got.Nano() != want {
			t.Errorf("%d became %d, want %d", real, got.Nano(), want)
		}
	}
}
