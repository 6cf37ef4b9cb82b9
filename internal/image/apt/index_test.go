package apt

import (
	"fmt"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/fault"
)

func testIndex() *Index {
	index := newIndex(parsePackages(strings.ReplaceAll(
		"Package: shell;Essential: yes;Pre-Depends: libc (>= 2), awk;Depends: convert | converted:any;;"+
			"Package: libc;Version: 1:1.0~rc1;;Package: libc;Version: 1:1.0;Depends: libgcc;;Package: libc;Version: 9;;"+
			"Package: libgcc;Depends: libc;;Package: gawk;Provides: awk;;Package: mawk;Provides: awk (= 1);;"+
			"Package: convert;;Package: converted;;Package: broken;Depends: absent;;Package: other;", ";", "\n"), nil))
	index.system = &System{ID: "debian", Codename: "bookworm"}
	return index
}

func names(packages []*Package) (all []string) {
	for _, p := range packages {
		all = append(all, p.Name)
	}
	return all
}

func TestClosureTakesNewestVersionsAndNamedAlternatives(t *testing.T) {
	index := testIndex()
	for want, more := range map[string][]string{
		"[libgcc libc gawk convert shell]":   nil,
		"[libgcc libc mawk converted shell]": {"mawk", "converted"},
	} {
		packages, err := index.Closure(append(index.Essential(), more...))
		if got := fmt.Sprint(names(packages)); got != want {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
	if _, err := index.Closure([]string{"broken"}); err == nil || !strings.Contains(err.Error(), "broken needs absent") {
		t.Errorf("unmet dependency: %v", err)
	}
	if err := index.Check([]string{"awk", "typo"}); fault.Status(err) != fault.StatusInput || !strings.Contains(err.Error(), `no package "typo"`) {
		t.Errorf("unknown name: %v", err)
	}
}

func TestCandidatesHoldEveryAlternativeAndNothingElse(t *testing.T) {
	list := testIndex().Candidates([]string{"shell", "unknown"})
	if got := fmt.Sprint(names(parsePackages(string(list), nil))); got != "[convert converted gawk libc libgcc mawk shell]" {
		t.Errorf("got %s", got)
	}
}

func TestInstalledLeavesOutWhatWasRemoved(t *testing.T) {
	status := "Package: a\nStatus: install ok installed\nVersion: 1\n\nPackage: b\nStatus: deinstall ok config-files\nVersion: 2\n"
	if got := fmt.Sprint(Installed(status)); got != "map[a:1]" {
		t.Errorf("got %s", got)
	}
}
