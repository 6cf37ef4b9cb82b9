package localstate

import (
	"errors"
	"os"
	"testing"
)

func TestARecordOfFormat1IsRead(t *testing.T) {
	if r, err := Dir("testdata/v1").Load(); err != nil || r.Owner != "w3m2kq7t5zr4xh6a" || !r.Keep || r.PID != 4242 || len(r.Cgroups) != 1 {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestASandboxOfALaterFormatIsLeftAlone(t *testing.T) {
	for version, refused := range map[string]bool{"1": false, "2": true} {
		d := Dir(t.TempDir())
		if err := errors.Join(os.WriteFile(d.Log(), nil, 0o600), os.WriteFile(d.record(), []byte(`{"version":`+version+`}`), 0o600)); err != nil {
			t.Fatal(err)
		}
		err := d.Destroy(t.Context(), "")
		if _, gone := os.Stat(d.record()); errors.Is(err, errLaterFormat) != refused || (gone == nil) != refused {
			t.Errorf("version %s: got %v, and for the record %v", version, err, gone)
		}
	}
}
