package trace

import "slices"

// A Kit is a mixin that the run's sandbox had.
type Kit struct {
	Name string `json:"name"`
	// Ref names a kit that is built in or was fetched. Pin is the very version of the latter.
	Ref string `json:"ref,omitempty"`
	Pin string `json:"pin,omitempty"`
	// Path is that of a kit on this machine, relative to the same folder as the
	// run's Application. Digest identifies its files.
	Path   string `json:"path,omitempty"`
	Digest string `json:"digest,omitempty"`
	// Args are those that were given, except for those that SecretArgs names.
	Args       map[string]string `json:"args,omitempty"`
	SecretArgs []string          `json:"secret_args,omitempty"`
}

// LocatedKits returns the run's kits, with their paths as seen from the current folder.
func (t *Trace) LocatedKits() []Kit {
	kits := slices.Clone(t.Kits)
	for i := range kits {
		kits[i].Path = t.locate(kits[i].Path)
	}
	return kits
}

// SetKits makes the run refer to kits whose paths are as seen from the current folder.
func (t *Trace) SetKits(kits []Kit) (err error) {
	kits = slices.Clone(kits)
	for i, k := range kits {
		if k.Path == "" {
			continue
		}
		if kits[i].Path, err = t.relative(k.Path); err != nil {
			return err
		}
	}
	t.Kits = kits
	return nil
}
