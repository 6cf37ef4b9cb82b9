package kit

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// kits loads mixins named a, b, c and so on.
func kits(t *testing.T, texts ...string) (all []*Kit) {
	for i, text := range texts {
		k, err := descriptor(t, string(rune('a'+i)), "{}\n"+text).Expand(Inputs{})
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, k)
	}
	return all
}

func TestProvidersGoBeforeTheirUsers(t *testing.T) {
	order, err := Order(kits(t, `requires: ["node >= 9.2, < 21"]`, "integrates: [gh, absent]", "provides: [com.docker.kit/node@20.1]", "provides: [gh]"))
	if err != nil || !slices.Equal(order, []int{2, 0, 3, 1}) {
		t.Errorf("got %v, %v", order, err)
	}
}

func TestKitsThatCannotShareASandbox(t *testing.T) {
	file := "capabilities:\n" + capability("lifecycle@1", "{files: [{path: /f}]}")
	key := "capabilities:\n" + capability("credential@1", "{service: s, phase: runtime, apiKey: {name: K}}")
	for want, texts := range map[string][]string{
		"a.yaml line 4: requires[0]: no kit in this sandbox provides x": {"requires: [x]"},
		"needs x > 2, but the kit b provides x@2.0":                     {`requires: ["x > 2"]`, "provides: [x@2.0]"},
		"needs x = 1, but the kit b provides x":                         {`integrates: ["x = 1"]`, "provides: [x]"},
		"a and b both provide x":                                        {"provides: [x]", "provides: [x@1]"},
		"a conflicts with x":                                            {"conflicts: [x]", "provides: [x]"},
		"a needs b needs a":                                             {"provides: [x]\nrequires: [y]", "provides: [y]\nrequires: [x]"},
		"the kit a also writes /f":                                      {file, file},
		"both ask for the credential s":                                 {key, key},
	} {
		all := kits(t, texts...)
		_, err := Order(all)
		if err == nil {
			_, err = Compose(all)
		}
		wantError(t, err, want)
	}
}

func TestHooksRunByOrderAndThenByKit(t *testing.T) {
	hook := func(order int, script string) string {
		return fmt.Sprintf("  - {type: com.docker.sandbox/lifecycle@1, order: %d, config: {startup: [{command: %s}]}}\n", order, script)
	}
	setup, _ := Compose(kits(t, "capabilities:\n"+hook(9, "d")+hook(0, "b"), "capabilities:\n"+hook(0, "c")+hook(-1, "a")))
	var scripts string
	for _, hook := range setup.Startup {
		scripts += hook.Script
	}
	if scripts != "abcd" {
		t.Errorf("ran %s", scripts)
	}
}

func TestPackagesAreRequiredByTheirUpstreamVersion(t *testing.T) {
	installed := func() (map[string]string, error) { return map[string]string{"git": "1:2.39.5-0+deb12u2"}, nil }
	if err := CheckPackages(kits(t, `requires: ["deb/git = 2.39.5"]`), installed); err != nil {
		t.Error(err)
	}
	wantError(t, CheckPackages(kits(t, `requires: ["deb/git >= 2.100", deb/jq]`), installed), "the image has 1:2.39.5", "no such package")
}

func TestVersionsCompareAsTheirNumbersDo(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 1000 {
		a, b := []int{random.IntN(3), random.IntN(12), random.IntN(120)}, []int{random.IntN(3), random.IntN(12), random.IntN(120)}
		x, y := fmt.Sprintf("%d.%02d.%d", a[0], a[1], a[2]), fmt.Sprintf("%d.%d.%d.0", b[0], b[1], b[2])
		if got := compareVersions(x, y); got != slices.Compare(a, b) {
			t.Fatalf("%s against %s: got %d", x, y, got)
		}
	}
}

func FuzzVersions(f *testing.F) {
	f.Add("1.2.0", "1.10-rc1")
	f.Fuzz(func(t *testing.T, a, b string) {
		if compareVersions(a, b) != -compareVersions(b, a) || compareVersions(a, a) != 0 {
			t.Error("not an order")
		}
	})
}
