package client_test

import (
	"strings"
	"testing"

	"github.com/agentbox/agentbox"
)

// This test's program, like any that imports only the client, has no image builder.
func TestAPoolWithoutTheImageBuilderNamesTheImport(t *testing.T) {
	_, err := agentbox.NewPool(agentbox.Config{Provider: struct{ agentbox.Provider }{}, Home: t.TempDir()})
	if err == nil || !strings.Contains(err.Error(), `import _ "github.com/agentbox/agentbox/imagebuilder"`) {
		t.Errorf("got %v", err)
	}
}
