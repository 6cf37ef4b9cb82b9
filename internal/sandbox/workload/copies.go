package workload

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"

	"github.com/agentbox/agentbox/internal/sandbox/kit"
)

// Installs returns a digest for each kit that is installed, of its version and its args.
// It holds no secret.
func (p *Bundle) Installs() (digests []string) {
	for _, k := range p.Kits {
		if !p.needsInstall(k.Name) {
			digests = append(digests, p.installDigest(k))
		}
	}
	return digests
}

func (p *Bundle) installDigest(k Kit) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", k.Name, k.Ref, k.Pin, p.argsOf(k.Name))))
}

// WithInstalls returns p for files that hold what [Bundle.Installs] once returned. The other kits are installed at the next boot.
func (p *Bundle) WithInstalls(digests []string) *Bundle {
	next := *p
	next.Pending = nil
	for _, k := range p.Kits {
		if !slices.Contains(digests, p.installDigest(k)) {
			next.Pending = append(next.Pending, k.Name)
		}
	}
	return &next
}

// Uninstalled returns p for a sandbox that has lost its own files, and kept its workspace.
// It has no secret args, and none of the host's values that a dev container was given.
func (p *Bundle) Uninstalled() *Bundle {
	next := *p
	next.Installed, next.Pending, next.Setup.Secrets = false, nil, nil
	if c := p.devContainer(); c != nil {
		next.Own = new(*p.Own)
		next.Image.Env, next.Own.Config.Env, next.Own.DevContainer = c.Blank(p.Image.Env...), c.Blank(p.Own.Config.Env...), c.WithoutSecrets()
	}
	// The workspace has these files already, maybe with edits.
	next.Setup.Files = slices.DeleteFunc(slices.Clone(p.Setup.Files), func(f kit.File) bool { return f.Once && !path.IsAbs(f.Path) })
	return &next
}

// Forked returns p for a fork, which has an ID of its own and lacks the secret args that only one sandbox can use.
func (p *Bundle) Forked() *Bundle {
	next := *p
	next.SandboxID = rand.Text()
	next.Setup.Secrets = slices.DeleteFunc(slices.Clone(p.Setup.Secrets), func(s kit.SecretArg) bool { return s.SpentWhen != "" })
	return &next
}
