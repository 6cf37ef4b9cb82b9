package devcontainer

import (
	"slices"
	"strconv"
	"strings"

	"github.com/docker/go-connections/nat"

	"github.com/agentbox/agentbox/internal/sandbox/kit"
)

const maxPorts = 256

func (d *draft) settlePorts() {
	for _, list := range d.all("forwardPorts") {
		for _, item := range list.items() {
			host, number := "localhost", item.text()
			if before, after, ok := strings.Cut(number, ":"); ok {
				host, number = before, after
			}
			switch port := portNumber(item, number); {
			case host == "localhost" || host == "127.0.0.1" || d.config.compose.forward(host, port):
				d.publish(item, port)
			default:
				d.skip("the port " + item.written)
			}
		}
	}
	published := d.config.root.get("appPort").items()
	if compose := d.config.compose; compose != nil {
		for _, service := range append(compose.others, compose.main) {
			if compose.isLocal(service.key) {
				published = slices.Concat(published, service.get("ports").items())
			}
		}
	}
	for _, item := range published {
		d.publishSpec(item)
	}
}

func portNumber(n *node, text string) int {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		n.fail("must have a port from 1 to 65535")
	}
	return int(port)
}

// publishSpec takes the container's side of what Docker would publish. The host's address and port are never the project's to choose.
func (d *draft) publishSpec(item *node) {
	var spec string
	if isScalar(item) {
		spec = item.text()
	} else if spec = item.get("target").text(); item.get("protocol").given() {
		spec += "/" + item.get("protocol").text()
	}
	mappings, err := nat.ParsePortSpec(spec[strings.LastIndexByte(spec, ':')+1:])
	if err != nil {
		item.fail("must be PORT or HOSTPORT:PORT, with ports from 1 to 65535")
	}
	for _, m := range mappings {
		if m.Port.Proto() == "tcp" {
			d.publish(item, portNumber(item, m.Port.Port()))
		} else {
			d.skip("the port " + spec)
		}
	}
}

func (d *draft) publish(at *node, number int) {
	switch port := (kit.Port{Kit: Name, Port: number}); {
	case slices.Contains(d.Setup.Ports, port):
	case len(d.Setup.Ports) == maxPorts:
		at.fail("makes more than the limit of %d ports", maxPorts)
	default:
		d.Setup.Ports = append(d.Setup.Ports, port)
	}
}
