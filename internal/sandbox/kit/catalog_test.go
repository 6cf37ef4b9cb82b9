package kit

import (
	"os"
	"strings"
	"testing"
)

func TestTheDocsListEveryCapability(t *testing.T) {
	page, err := os.ReadFile("../../../docs/kits.md")
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(string(page), "| Type | Works |")
	table, _, _ = strings.Cut(table, "\n\n")
	listed, coded := map[string]bool{}, map[string]bool{}
	for _, row := range strings.Split(table, "\n")[2:] {
		cells := strings.Split(row, " | ")
		for typ := range strings.SplitSeq(cells[0], ",") {
			listed[strings.Trim(typ, "| `")] = cells[1] != "No"
		}
	}
	for typ := range readers {
		coded[strings.TrimPrefix(typ, docker)] = true
	}
	for typ := range unsupported {
		coded[strings.TrimPrefix(typ, docker)] = false
	}
	diff(t, coded, listed)
}
