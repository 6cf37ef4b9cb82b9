package kit

import (
	"io/fs"
	"path"
	"strings"

	"github.com/agentbox/agentbox/internal/sys/yamlfile"
	"github.com/agentbox/agentbox/internal/wire"
)

func (e *entry) lifecycle() {
	o := e.config.required().object("install", "startup", "files", "interactive")
	if o.present() && len(o.fields) == 0 {
		o.fail("has no hooks, files or interactive arguments")
	}
	e.setup.readHooks(o, e.order)
	for _, item := range o.get("files").list() {
		f := item.object("path", "content", "mode", "overwrite", "description")
		file := readSetupFile(f)
		file.Keep = f.get("overwrite").present() && !f.get("overwrite").boolean()
		e.setup.Files = append(e.setup.Files, file)
	}
	e.setup.Interactive = o.get("interactive").texts()
}

func (s *Setup) readHooks(o object, order int) {
	for _, item := range o.get("install").list() {
		s.Install = append(s.Install, readHook(item.object("command", "user", "env", "description"), wire.Root, order))
	}
	for _, item := range o.get("startup").list() {
		s.Startup = append(s.Startup, readHook(item.object("command", "user", "env", "description", "background"), wire.Agent, order))
	}
}

func readHook(o object, user string, order int) Hook {
	hook := Hook{
		Kit: o.r.Name, Field: o.node.Field(), Description: o.get("description").written(),
		User: user, AllEnv: o.r.Schema < 3, Background: o.get("background").boolean(), order: order,
	}
	if hook.Script, hook.Args = readCommand(o.get("command").required()); strings.TrimSpace(hook.Script) == "" && len(hook.Args) == 0 {
		o.get("command").fail("is empty")
	}
	if spec := o.get("user").text(); o.get("user").present() {
		name, group, grouped := strings.Cut(spec, ":")
		o.get("user").want(isAccount(name) && (!grouped || isAccount(group)), "a user's name or number, and maybe a colon and a group's")
		if named, builtIn := User(spec); builtIn {
			spec = named
		}
		hook.User = spec
	}
	for _, name := range o.get("env").list() {
		hook.Env = append(hook.Env, name.variable())
	}
	return hook
}

func isAccount(name string) bool {
	return name != "" && name[0] != '-' && len(name) <= 32 && isName("a"+name, ".-$")
}

func readCommand(v value) (script string, args []string) {
	if v.is(yamlfile.List) {
		return "", v.texts()
	}
	if v.r.Folder != nil { // a published descriptor was checked as source
		v.report(v.node.CheckShell())
	}
	return v.text(), nil
}

// User reports whether a name, a uid or USER:GROUP means root or the agent, and returns which. Any other gives the agent.
func User(spec string) (user string, ok bool) {
	switch name, _, _ := strings.Cut(spec, ":"); name {
	case wire.Root, "0":
		return wire.Root, true
	case wire.Agent, "1000":
		return wire.Agent, true
	}
	return wire.Agent, false
}

func readSetupFile(o object) File {
	return File{
		Kit: o.r.Name, Path: o.get("path").required().absolute(), origin: o.get("path"),
		Content: []byte(o.get("content").text()), Mode: fs.FileMode(o.get("mode").mode(0o644)).Perm(),
	}
}

// checkFiles fails a path that a kit writes twice.
func (s *Setup) checkFiles() {
	written := map[string]File{}
	for _, file := range s.Files {
		if first, ok := written[file.Path]; ok && !first.Once && !file.Once {
			file.origin.fail("%s is also written on line %d", file.origin.written(), first.origin.node.Line)
		}
		written[file.Path] = file
	}
}

func (e *entry) agentContext(inline bool) {
	keys := []string{"filename", "directory", "content", "contentFile"}
	if inline {
		keys = keys[:3]
	}
	o := e.config.required().object(keys...)
	context := Context{Kit: e.kit.Name, Filename: readFilename(o.get("filename")), Content: o.get("content").text(), Inline: inline}
	if o.get("directory").present() {
		context.Directory = o.get("directory").absolute()
		o.get("filename").required()
	} else {
		o.get("filename").want(e.kit.Kind != Mixin, "left out of a mixin, or given with a directory")
	}
	o.either("content", "contentFile")
	switch file := o.get("contentFile"); {
	case !file.present():
	case o.r.Folder != nil:
		context.Content = string(file.companion())
	case path.IsAbs(file.text()):
		context.Path = file.absolute()
	default:
		context.Path = path.Join(stagingDir, e.kit.Name, path.Base(file.text()))
	}
	e.setup.Contexts = []Context{context}
}

func readFilename(v value) string {
	name := v.text()
	v.want(fs.ValidPath(name) && name != "." && !strings.ContainsAny(name, "/\x00"), "a file's name, without a folder")
	return name
}
