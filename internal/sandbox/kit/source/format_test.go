package source

import (
	"errors"
	"strings"
	"testing"
)

func TestANoteOfFormat1SparesTheLookUp(t *testing.T) {
	n, err := Loader{Dir: "testdata/v1"}.noted("registry.test/kits/tools:1.0", func() (note, error) { return note{}, errors.New("it looked again") })
	if err != nil || !strings.HasPrefix(n.Pin, "registry.test/kits/tools@sha256:9f86") || n.Schema != 3 || n.Descriptor != v3 {
		t.Errorf("got %+v, %v", n, err)
	}
}
