package agentbox_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/testenv"
)

func TestASweepRemovesAClaimThatHasNeitherHolderNorRecord(t *testing.T) {
	home := testenv.Home(t)
	pool := testenv.Pool(t, agentbox.Config{Home: home})
	held := filepath.Join(home, "state", "leases", testenv.Acquire(t, pool, agentbox.Request{}).ID()+".lock")
	if err := os.WriteFile(filepath.Join(filepath.Dir(held), "aaaaaaaaaaaaaaaa.lock"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	err := pool.Sweep(t.Context())
	if claims, _ := filepath.Glob(filepath.Join(filepath.Dir(held), "*.lock")); err != nil || !slices.Equal(claims, []string{held}) {
		t.Errorf("got %v, and the claims %q", err, claims)
	}
}
