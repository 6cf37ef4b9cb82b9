package workspace

import "testing"

func TestWhatSteersCIIsFlagged(t *testing.T) {
	for name, want := range map[string]string{
		".gitlab/ci/test.yml": "CI", ".ci": "CI", ".ci/run": "CI", "docs/CODEOWNERS": "CI", ".github/dependabot.yml": "CI",
		".woodpecker.yaml": "CI", ".github/copilot-instructions.md": "coding agents", "ci/run": "", ".cid": "",
	} {
		if got := RunBy(name); got != want {
			t.Errorf("%s is run by %q, want %q", name, got, want)
		}
	}
}
