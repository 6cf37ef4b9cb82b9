package kit

import (
	"net/url"
	"slices"
	"strings"
)

// A Server says that a workload is an MCP server, and how to reach it.
type Server struct {
	Name string `json:"name"`
	// Port is 0 for a server that speaks on its standard streams.
	Port int    `json:"port,omitempty"`
	Path string `json:"path,omitempty"`
	// Args, unless they are nil, take the place of the image's Cmd.
	Args []string `json:"args,omitempty"`
}

// serverTypes are the specification's capabilities that an MCP server may have.
var serverTypes = []string{
	typeServer, docker + "network-policy@1", docker + "network-policy@2", docker + "credential@1", docker + "resources@1",
}

func (e *entry) mcpServer() {
	e.typ.want(e.kit.Kind == Workload && !e.optional && !e.grouped, "in a workload, not optional and in no group")
	o := e.config.required().object("name", "transport", "port", "path", "arguments")
	for _, key := range []string{"name", "transport", "port", "path"} {
		if reference().MatchString(o.get(key).written()) {
			o.get(key).fail("cannot refer to an arg or a variable")
		}
	}
	server := &Server{Name: o.get("name").required().text(), Args: o.get("arguments").texts()}
	o.get("name").want(isLabel(server.Name) && len(server.Name) < 64, "lower-case letters, digits and hyphens")
	if server.Args != nil && len(server.Args) == 0 {
		o.get("arguments").fail("is empty")
	}
	if o.get("transport").required().oneOf("stdio", "streamable-http") == "stdio" {
		o.get("port").want(false, "left out with the transport stdio")
		o.get("path").want(false, "left out with the transport stdio")
	} else if server.Port, server.Path = o.get("port").required().integer(1, 65535), "/mcp"; o.get("path").present() {
		server.Path = o.get("path").text()
		_, err := url.ParseRequestURI(server.Path)
		o.get("path").want(err == nil && strings.HasPrefix(server.Path, "/") && !strings.ContainsAny(server.Path, "?# "), "a URL's path, such as /mcp")
	}
	if e.typ.r.UsesEnv() {
		e.typ.fail("an MCP server cannot refer to kit.env")
	}
	e.kit.Server = server
}

// checkServer fails what describes a sandbox in a kit that is an MCP server.
func checkServer(choices []choice) {
	for _, c := range choices {
		for _, e := range c.entries {
			typ := e.typ.written()
			known := readers[typ] != nil || unsupported[typ] != ""
			e.typ.want(!known || slices.Contains(serverTypes, typ), "left out of an MCP server")
		}
	}
}
