//go:build !linux

package docker

import "github.com/moby/moby/api/types/container"

// Docker's default profile can be had only on Linux, and only there is the agent ever given root's uid.
func (*engine) extendProfile(*container.HostConfig, bool) {}
