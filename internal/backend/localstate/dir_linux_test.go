package localstate

import (
	"errors"
	"os"
	"testing"

	"github.com/agentbox/agentbox/internal/fault"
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

func TestUsersAndLoansOfFormat1AreRead(t *testing.T) {
	const ids = "uids 100000-165534 and gids 200000-265534"
	d := Dir("testdata/users-v1/local/a")
	if users, err := d.LoadUsers(); err != nil || users.Range.String() != ids || !users.PlainLayers {
		t.Errorf("got %+v, %v", users, err)
	}
	if l := readLoans(d.loans()); l.since == 0 || l.Range.String() != ids || len(l.Folders) != 1 || l.Folders[0].Path != "/home/user/shop" || l.Folders[0].GID != 100 {
		t.Errorf("got %+v", l)
	}
	if _, err := DecodeUsers([]byte(`{"version":2}`)); !errors.Is(err, fault.ErrNewer) {
		t.Errorf("a later version gives %v", err)
	}
}
