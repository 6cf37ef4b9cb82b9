package idrange

import (
	"math/rand"
	"slices"
	"testing"
	"testing/quick"
)

func TestAUsersIDsAreChosenFromTheFile(t *testing.T) {
	for text, want := range map[string]string{
		"other:1:70000\nme:100000:65536\n":                   "100000-165534",
		"1234:100000:65535":                                  "100000-165534",
		"me:300000:1000\n1234:100000:70000\nme:500000:70000": "300000-300999,100000-164534",
		"me:100000:10\nme:100005:10\nme:100000:10":           "100000-100009,100010-100014",
		"me:0:2000":   "1-1233,1235-1999",
		"me:0x10:010": "16-23",
		"# me:1:9\n\nme\nme:x:9\nme:-1:9\nme:5:0\nme:1:9:9\n": "",
		"me:4294967290:65536\nme2:1:9\nme:7:1\r\n":            "",
	} {
		if got := choose(parse(text, "me", "1234"), 1234).String(); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

// sound reports whether the kernel and newuidmap would take the chosen blocks.
func sound(offered Blocks, own int) bool {
	chosen := choose(offered, own)
	unoffered := chosen
	for _, b := range offered {
		unoffered = unoffered.without(b)
	}
	for i, b := range chosen {
		if b.Count <= 0 || chosen[i+1:].without(b).count() != chosen[i+1:].count() {
			return false
		}
	}
	return len(unoffered) == 0 && chosen.count() <= Size && len(chosen) <= maxBlocks && !chosen.Has(0) && !chosen.Has(uint32(own))
}

func TestChosenIDsAreOfferedDistinctAndComplete(t *testing.T) {
	property := func(pairs [][2]uint8, own uint8) bool {
		var offered Blocks
		for _, p := range pairs {
			offered = append(offered, Block{int(p[0]), int(p[1]) / 8})
		}
		chosen := choose(offered, int(own))
		for id := uint32(1); id < 300; id++ {
			if chosen.Has(id) != (offered.Has(id) && id != uint32(own)) {
				return false
			}
		}
		return sound(offered, int(own))
	}
	if err := quick.Check(property, &quick.Config{Rand: rand.New(rand.NewSource(1))}); err != nil {
		t.Error(err)
	}
}

func FuzzSubordinateIDs(f *testing.F) {
	f.Add("me:100000:65536\nme:1:4294967294\n", uint16(1000))
	f.Fuzz(func(t *testing.T, text string, own uint16) {
		if !sound(parse(text, "me"), int(own)) {
			t.Errorf("it chose %v", choose(parse(text, "me"), int(own)))
		}
	})
}

func TestASandboxsIDsFollowTheBlocks(t *testing.T) {
	blocks := Blocks{{500, 2}, {100, 2}}
	if got := []int{blocks.Host(0), blocks.Host(1), blocks.Host(2), blocks.Host(3), blocks.Host(4), blocks.Host(5)}; !slices.Equal(got, []int{-1, 500, 501, 100, 101, -1}) {
		t.Error(got)
	}
}

func TestANestedNamespaceMustHaveTheIDs(t *testing.T) {
	const mapping = "0 1000 1\n1 100000 65536\n"
	if !covers(mapping, Blocks{{1, Size}}) || covers(mapping, Blocks{{100000, Size}}) || covers(mapping, Blocks{{3, Size}}) {
		t.Error("wrong answer")
	}
}

func TestTheSuggestedRangeIsFree(t *testing.T) {
	for text, want := range map[string]int{"": 100000, "a:100000:65536\nb:200000:10\n": 200010, "a:165536:65536": 100000} {
		if got := firstFree(text); got != want {
			t.Errorf("%q: got %d, want %d", text, got, want)
		}
	}
}
