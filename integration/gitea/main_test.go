//go:build integration

// Package gitea tests the adapter, and the whole path of a task, against one real Gitea.
package gitea

import (
	"testing"

	"github.com/agentbox/agentbox/integration/gitea/giteatest"
)

func TestMain(m *testing.M) {
	defer giteatest.Stop()
	m.Run()
}
