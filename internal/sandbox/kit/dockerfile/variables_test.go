package dockerfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentbox/agentbox/internal/fault"
)

func TestVariablesExpandAsInDocker(t *testing.T) {
	got := newRig(t).build("FROM scratch\nARG V=1.2.3 W=arg\nENV W=env\nENV A=${V//./_}-${V/./}-${V%.*} B=$W${U:-none} C=$PATH\n").Config.Env
	if diff := cmp.Diff([]string{"W=env", "A=1_2_3-12.3-1.2", "B=envnone", "C=" + StockPath}, got); diff != "" {
		t.Error(diff)
	}
}

func TestVariablesCannotFillTheMemory(t *testing.T) {
	large := "FROM scratch\nENV A=a\n" + strings.Repeat("ENV A=$A$A\n", 14) // 16 KiB
	var many strings.Builder
	for i := range maxVariables {
		fmt.Fprintf(&many, " V%d=1", i)
	}
	newRig(t).build(large + "ENV B=$A$A")
	newRig(t).build("FROM scratch\nENV" + many.String())
	for _, c := range [][2]string{
		{large + "ENV B=" + strings.Repeat("$A", 5000), "line 17: ENV: the variables would expand"},
		{large + "ENV" + strings.Repeat(" B=$A", 5000), "line 17: ENV: the variables would expand"},
		{large + "ENV B=${A//a/$A}", "line 17: ENV: the variables would expand"},
		{large + "COPY <<E /e\n" + strings.Repeat("$A", 5000) + "\nE", "line 17: COPY: the variables would expand"},
		{"FROM scratch\nENV A=a" + many.String(), "line 2: ENV: there are more than 1000 variables"},
		{"FROM scratch\nARG A=a" + many.String(), "line 2: ARG: there are more than 1000 variables"},
	} {
		if _, err := newRig(t).try(c[0]); fault.Status(err) != fault.StatusInput || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("got %v, want %s", err, c[1])
		}
	}
}

func FuzzBuild(f *testing.F) {
	f.Add("ARG B=base:1\nFROM $B AS one\nENV A=${B//:/$B} C=\"${A%1}\"\nWORKDIR /w\nCOPY --chown=www *.txt rootfs d/\nFROM one\nCOPY --from=0 /w /\nCMD [\"a\"]")
	f.Add("# escape=`\nFROM scratch\nSHELL [\"sh\"]\nCOPY <<-E <<'F' /\n\t$PATH\nE\nF\nRUN <<E\n#!/bin/sh\nE\nUSER 7\nENTRYPOINT a `\n b")
	f.Add("FROM base:1 AS a\nONBUILD ADD --exclude=b* *.txt /\nEXPOSE 1-3/udp\nVOLUME /v\nHEALTHCHECK --retries=1 CMD x\nFROM a\nCOPY --parents --chmod=u+x rootfs/./** /\nRUN --mount=type=cache,dst=/c --mount=from=a,src=/etc,dst=/e x")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := Parse("k.dockerfile", 0, []byte(text)); err != nil {
			return // most inputs end here, and need no store
		}
		if _, err := newRig(t).try(text); err != nil && (fault.Status(err) != fault.StatusInput || !strings.HasPrefix(err.Error(), "k.dockerfile line ")) {
			t.Errorf("got %v with status %d", err, fault.Status(err))
		}
	})
}
