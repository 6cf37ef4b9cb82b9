package kit

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/sys/fspath"
)

const (
	dockerStore  = "/var/lib/docker"
	maxSkillName = 255
)

// A Volume is a folder that lasts as long as the sandbox, or for one boot.
type Volume struct {
	Kit       string `json:"kit"`
	Path      string `json:"path"`
	Mode      uint32 `json:"mode"` // as chmod takes it
	Temporary bool   `json:"temporary,omitempty"`
}

// A Share is a folder of the host that all sandboxes with the same kit have.
type Share struct {
	Kit  string `json:"kit"`
	Path string `json:"path"`
	Mode uint32 `json:"mode"` // of a new folder, as chmod takes it
	// Source is the host's folder. No descriptor can name it.
	Source string `json:"source,omitempty"`

	written string // Path, without the values of args
}

// A Skill is a folder of the image that every agent is to find among its skills.
type Skill struct {
	Kit      string `json:"kit"`
	Path     string `json:"path"`
	Name     string `json:"name"`
	Optional bool   `json:"optional,omitempty"`

	written string // what gives Name, without the values of args
}

func (e *entry) volume() {
	o := e.config.required().object("path", "size", "tmpfs", "mode")
	e.setup.Volumes = []Volume{readVolume(o, o.get("tmpfs").boolean())}
}

func readVolume(o object, temporary bool) Volume {
	o.get("size").size()
	return Volume{Kit: o.r.Name, Path: o.get("path").required().absolute(), Mode: o.get("mode").mode(0o755), Temporary: temporary}
}

func (e *entry) hostMount() {
	o := e.config.required().object("path", "mode")
	share := Share{Kit: e.kit.Name, Path: o.get("path").required().canonical(), Mode: o.get("mode").mode(0o755), written: o.get("path").written()}
	o.get("path").want(!fspath.WithinAny([]string{"/proc", "/sys", "/dev"}, share.Path), "outside /proc, /sys and /dev")
	e.setup.Shares = []Share{share}
}

func (e *entry) dockerd() {
	e.config.object("autoStart").get("autoStart").boolean() // the engine starts on first use either way
	e.setup.Docker = true
}

func (e *entry) skillsFolder() {
	o := e.config.required().object("path", "mode")
	o.get("mode").oneOf("readonly", "readwrite") // the user's skills are read-only either way
	e.setup.SkillFolders = []string{o.get("path").required().canonical()}
}

func (e *entry) skill() {
	o := e.config.required().object("path", "name")
	skill := Skill{Kit: e.kit.Name, Path: o.get("path").required().canonical(), Optional: e.optional}
	named := o.get("path")
	if skill.Name = path.Base(skill.Path); o.get("name").present() {
		named, skill.Name = o.get("name"), o.get("name").text()
	}
	named.want(isName("a"+skill.Name, ".-") && strings.TrimLeft(skill.Name, "._-") == skill.Name && skill.Name != "" && len(skill.Name) <= maxSkillName,
		"a skill's name: a letter or digit, then those, dots, underscores or hyphens")
	skill.written = path.Base(named.written())
	e.setup.Skills = []Skill{skill}
}

// checkStorage reports two requests for the same place.
func (s *Setup) checkStorage() error {
	taken := slices.Clone(s.Volumes)
	for _, share := range s.Shares {
		for _, other := range taken {
			if other.Path == share.Path {
				return fmt.Errorf("the kit %s has a host mount at %s, where the kit %s has storage too", share.Kit, share.written, other.Kit)
			}
		}
		taken = append(taken, Volume{Kit: share.Kit, Path: share.Path})
	}
	for _, outer := range s.Shares {
		// The inner one's mount point would be a file of the outer one, which another sandbox could replace.
		if i := slices.IndexFunc(s.Shares, func(inner Share) bool { return fspath.Below(outer.Path, inner.Path) }); i >= 0 {
			return fmt.Errorf("the host mount %s of the kit %s is inside the host mount %s", s.Shares[i].written, s.Shares[i].Kit, outer.written)
		}
	}
	if i := slices.IndexFunc(taken, func(v Volume) bool { return fspath.Within(dockerStore, v.Path) }); i >= 0 && s.Docker {
		return fmt.Errorf("the kit %s has storage in %s, which belongs to dockerd@1", taken[i].Kit, dockerStore)
	}
	named := map[string]Skill{}
	for _, skill := range s.Skills {
		first := cmp.Or(named[skill.Name], skill)
		if named[skill.Name] = first; first.Path != skill.Path {
			return fmt.Errorf("the kits %s and %s have different skills named %s", first.Kit, skill.Kit, skill.written)
		}
	}
	return nil
}
