package filtertable

import (
	"os"
	"testing"
)

func TestVersion1Opens(t *testing.T) {
	root, err := os.OpenRoot("testdata/v1")
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	table, err := Read(root)
	if err != nil || len(table.Entries) != 1 {
		t.Fatal(table, err)
	}
	if entry := table.Entries[0]; string(entry.Path) != "a.key" || entry.Filter != "git-crypt" || entry.Content != BlobHash(entry.Stored, []byte("secret\n")) {
		t.Errorf("got %+v", entry)
	}
}
