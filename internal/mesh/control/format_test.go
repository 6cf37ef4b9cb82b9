package control_test

import (
	"crypto/ed25519"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/mesh/audit"
	"github.com/agentbox/agentbox/internal/mesh/control"
	"github.com/agentbox/agentbox/internal/mesh/link"
	"github.com/agentbox/agentbox/internal/mesh/meshtest"
	"github.com/agentbox/agentbox/internal/sys/sqldb"
)

func TestAVersionOneControlPlaneStillOpens(t *testing.T) {
	dir := t.TempDir()
	meshtest.Check(t, os.CopyFS(dir, os.DirFS("testdata/plane-v1")))
	dump, err := os.ReadFile(filepath.Join(dir, "mesh.sql"))
	meshtest.Check(t, err)
	db, err := sqldb.Open(t.Context(), filepath.Join(dir, "mesh.db"))
	meshtest.Check(t, err)
	_, err = db.Exec(string(dump))
	meshtest.Check(t, err)
	meshtest.Check(t, db.Close())

	plane := meshtest.NewPlane(t, control.Config{Dir: dir, Retention: 200 * 365 * 24 * time.Hour})
	plane.Token("service") // a role of the stored policy
	nodes, err := plane.Admin.Nodes(t.Context())
	meshtest.Check(t, err)
	report, err := plane.Admin.VerifyAudit(t.Context(), audit.Link{})
	if err != nil || !report.OK || report.Entries != 4 || len(nodes) != 1 || nodes[0].Labels.String() != "team=ml" {
		t.Errorf("got %+v, %+v, %v", nodes, report, err)
	}
}

func TestAVersionOneIdentityStillLoads(t *testing.T) {
	dir := t.TempDir()
	meshtest.Check(t, os.CopyFS(dir, os.DirFS("testdata/node-v1")))
	plane := meshtest.Open(t)
	token := plane.Token("agent")
	_, err := enrol(t, plane, signed(ed25519.NewKeyFromSeed(make([]byte, 32)), token, nil))
	meshtest.Check(t, err)
	stored, err := os.ReadFile(filepath.Join(dir, "identity.json"))
	meshtest.Check(t, err)
	meshtest.Check(t, os.WriteFile(filepath.Join(dir, "identity.json"), []byte(strings.Replace(string(stored), "PIN", strings.Split(token, ".")[2], 1)), 0o600))
	_, err = visit(t, link.Config{ControlPlane: plane.Address, Dir: dir})
	meshtest.Check(t, err)
}

func TestAFileOfALaterReleaseIsRefusedAndLeftAsItIs(t *testing.T) {
	for name, later := range map[string]string{
		"mesh.key":        "-----BEGIN AGENTBOX MESH SECRET V2-----\nAAAA\n-----END AGENTBOX MESH SECRET V2-----\n",
		"audit-head.json": `{"version": 2, "last": []}`,
	} {
		dir := t.TempDir()
		meshtest.Check(t, os.CopyFS(dir, os.DirFS("testdata/plane-v1")))
		meshtest.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(later), 0o600))
		_, err := control.Open(t.Context(), control.Config{Dir: dir, Hosts: []string{"localhost"}})
		if left, _ := os.ReadFile(filepath.Join(dir, name)); !errors.Is(err, fault.ErrNewer) || string(left) != later {
			t.Errorf("%s: got %v, and the file has %q", name, err, left)
		}
	}
}
