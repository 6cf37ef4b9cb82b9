//go:build integration && linux

package install

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/agentbox/agentbox/internal/testenv"
)

// Compiling for another platform takes minutes. Checking the types finds the same mistakes in seconds.
func TestAgentboxIsValidGoOnMacOS(t *testing.T) {
	list := exec.CommandContext(t.Context(), "go", "list", "-deps", "-json=ImportPath,Dir,GoFiles,ImportMap,Module", "./cmd/agentbox")
	list.Dir, list.Stderr = testenv.Root(), t.Output()
	list.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=darwin", "GOARCH=arm64")
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	positions, checked := token.NewFileSet(), map[string]*types.Package{}
	for packages := json.NewDecoder(bytes.NewReader(out)); packages.More(); { // each after those it imports
		var p struct {
			ImportPath, Dir string
			GoFiles         []string
			ImportMap       map[string]string
			Module          struct{ Main bool }
		}
		if err := packages.Decode(&p); err != nil {
			t.Fatal(err)
		}
		var files []*ast.File
		for _, name := range p.GoFiles {
			file, err := parser.ParseFile(positions, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
			if err != nil {
				t.Fatal(err)
			}
			files = append(files, file)
		}
		config := types.Config{
			IgnoreFuncBodies: !p.Module.Main, Sizes: types.SizesFor("gc", "arm64"), Importer: importer{checked, p.ImportMap},
			Error: func(err error) { t.Error(err) },
		}
		checked[p.ImportPath], _ = config.Check(p.ImportPath, positions, files, nil)
	}
}

type importer struct {
	checked  map[string]*types.Package
	vendored map[string]string
}

func (i importer) Import(path string) (*types.Package, error) {
	if path == "unsafe" {
		return types.Unsafe, nil
	}
	if vendored, ok := i.vendored[path]; ok {
		path = vendored
	}
	return i.checked[path], nil
}
