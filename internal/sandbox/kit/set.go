package kit

import (
	"slices"
	"strings"
)

const maxListed = 64

// A Listed is one of the published kits that make up a set.
type Listed struct {
	Ref string
	// Digest is empty unless the set pins the kit.
	Digest string
	// Args leave out those that refer to an arg of the set that has no value yet.
	Args []Assignment
	// Place is where the set lists it, and Open says that Ref lacks an arg's value.
	Place string
	Open  bool
}

// readSet reads the kits of a set, whose kind is then that of their composition.
func (k *Kit) readSet(list value) {
	if n := len(list.required().list()); n == 0 || n > maxListed {
		list.fail("must list from 1 to %d kits", maxListed)
		return
	}
	for _, item := range list.list() {
		o := item.object("ref", "digest", "args")
		ref, digest := o.get("ref").required(), o.get("digest")
		l := Listed{Ref: ref.text(), Digest: digest.text(), Place: item.place(), Open: ref.open() || digest.open()}
		ref.want(strings.ContainsAny(l.Ref, "/:@") && strings.TrimLeft(l.Ref, "./~") == l.Ref && !strings.Contains(l.Ref, "://") && !strings.HasSuffix(l.Ref, "/"),
			"a registry's reference, such as HOST/kits/tools:1.0")
		ref.want(!slices.ContainsFunc(k.Listed, func(other Listed) bool { return other.Ref == l.Ref }), "listed only once")
		hex, ok := strings.CutPrefix(l.Digest, "sha256:")
		digest.want(ok && len(hex) == 64 && strings.Trim(hex, "0123456789abcdef") == "", "sha256: and 64 hexadecimal digits")
		for name, val := range o.get("args").pairs() {
			if !val.open() {
				l.Args = append(l.Args, Assignment{Name: name.text(), Value: val.text(), From: val.place()})
			}
		}
		k.Listed = append(k.Listed, l)
	}
}

// IsSet reports whether the descriptor is a set that has not been published.
func (d *Descriptor) IsSet() bool {
	top := (&reader{Descriptor: d}).top().object()
	return d.Schema == 3 && d.Folder != nil && (top.get("kind").text() == string(Set) || top.get("kits").present())
}
