package kitcmd_test

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/agentbox/agentbox/internal/testenv"
)

func TestScripts(t *testing.T) { testenv.Scripts(t, testscript.Params{}) }
