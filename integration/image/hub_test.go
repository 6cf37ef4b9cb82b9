//go:build integration

package image_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/image/layer"
	"github.com/agentbox/agentbox/internal/network/gateway/ca"
	"github.com/agentbox/agentbox/internal/testenv"
	"github.com/agentbox/agentbox/internal/wire"
)

// slimScript takes the base back to what Debian's slim image has: the required packages,
// and settings that keep apt's cache and all documentation out.
const slimScript = `set -e
apt-mark auto $(apt-mark showmanual) >/dev/null
apt-mark manual login mount passwd tzdata >/dev/null
apt-get -qq autopurge -o APT::AutoRemove::RecommendsImportant=false -o APT::AutoRemove::SuggestsImportant=false >/dev/null
! command -v curl git ps || exit
for folder in doc info linda lintian/overrides locale man omf; do echo "path-exclude /usr/share/$folder/*"; done >/etc/dpkg/dpkg.cfg.d/docker
echo 'path-include /usr/share/doc/*/copyright' >>/etc/dpkg/dpkg.cfg.d/docker
cd /etc/apt/apt.conf.d
echo 'DPkg::Post-Invoke { "rm -f /var/cache/apt/archives/*.deb"; }; Dir::Cache::pkgcache ""; Dir::Cache::srcpkgcache "";' >docker-clean
echo 'Acquire::GzipIndexes "true";' >docker-gzip-indexes
sed -i -e '/^Types:/a # where it was built from' -e 's/archive-keyring.gpg/archive-keyring.pgp/' ../sources.list.d/debian.sources
sed -i /^agent:/d /etc/passwd /etc/group`

// slimReplica returns a stand-in for debian:trixie-slim, and the address of the mirror that it names.
func slimReplica(t *testing.T) (v1.Image, string) {
	pool := testenv.Pool(t, agentbox.Config{})
	root := testenv.Acquire(t, pool, agentbox.Request{}).Runner().At("/", agentbox.Root)
	mirror := strings.Fields(testenv.Sh(t, root, "sed -n 's/^URIs://p' /etc/apt/sources.list.d/debian.sources"))[0]
	changes := must(os.Create(filepath.Join(t.TempDir(), "changes")))
	defer changes.Close()
	must(0, root.Changes(t.Context(), changes, func() error { testenv.Sh(t, root, slimScript); return nil }))

	var layers []string
	for _, l := range must(pool.Prepare(t.Context(), agentbox.Image{})).Layers {
		layers = append(layers, l.Path)
	}
	var packed bytes.Buffer
	z := must(gzip.NewWriterLevel(&packed, gzip.NoCompression))
	must(0, layer.Merge(z, append(layers, changes.Name()), func(h *tar.Header) bool {
		name := strings.TrimSuffix(h.Name, "/")
		return !strings.Contains(name, "agentbox") && !strings.HasPrefix(name, "home/") && !strings.HasPrefix(name, "usr/local/bin/") && name != "etc/hosts"
	}))
	must(0, z.Close())
	files := must(tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed.Bytes())), nil }, tarball.WithMediaType(types.OCILayer)))
	return imageOf(files, "linux", runtime.GOARCH), mirror
}

func imageOf(l v1.Layer, system, arch string) v1.Image {
	oci := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	return must(mutate.AppendLayers(must(mutate.ConfigFile(oci, &v1.ConfigFile{OS: system, Architecture: arch, RootFS: v1.RootFS{Type: "layers"}})), l))
}

// A hub stands in for Docker Hub, for a program that has env. It wants a token, even from nobody.
type hub struct {
	env       []string
	limited   atomic.Bool
	manifests atomic.Int32 // how often one was asked for
}

// startHub publishes slim as the official one is: in an index, beside an attestation.
// The program reaches it through an HTTPS proxy on loopback, and the host direct without one.
func startHub(t *testing.T, slim v1.Image, direct string) *hub {
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	plain := httptest.NewServer(store)
	defer plain.Close()
	attestation := imageOf(static.NewLayer([]byte("{}"), "application/vnd.in-toto+json"), "unknown", "unknown")
	must(0, remote.WriteIndex(must(name.ParseReference(plain.Listener.Addr().String()+"/library/debian:trixie-slim")), mutate.AppendManifests(empty.Index,
		mutate.IndexAddendum{Add: attestation, Descriptor: v1.Descriptor{
			Platform:    &v1.Platform{OS: "unknown", Architecture: "unknown"},
			Annotations: map[string]string{"vnd.docker.reference.type": "attestation-manifest", "vnd.docker.reference.digest": must(slim.Digest()).String()},
		}},
		mutate.IndexAddendum{Add: slim, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: runtime.GOARCH}}})))

	h, authority := &hub{}, must(ca.New("hub"))
	secure := httptest.NewUnstartedServer(h.guard(store))
	secure.TLS = &tls.Config{Certificates: []tls.Certificate{*must(authority.Leaf(name.DefaultRegistry))}}
	secure.StartTLS()
	t.Cleanup(secure.Close)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		client, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		wire.Join(client.(wire.Conn), must(net.Dial("tcp", secure.Listener.Addr().String())).(wire.Conn))
	}))
	t.Cleanup(proxy.Close)
	roots := t.TempDir()
	must(0, os.WriteFile(filepath.Join(roots, "hub.pem"), []byte(authority.PEM()), 0o644))
	h.env = []string{"HTTPS_PROXY=" + proxy.URL, "NO_PROXY=" + direct, "SSL_CERT_DIR=" + roots}
	return h
}

func (h *hub) guard(store http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		manifest := strings.Contains(r.URL.Path, "/manifests/")
		if manifest {
			h.manifests.Add(1)
		}
		switch {
		case r.URL.Path == "/token" && r.Header.Get("Authorization") != "":
			http.Error(w, "no such user", http.StatusUnauthorized)
		case r.URL.Path == "/token":
			_, _ = io.WriteString(w, `{"token": "anonymous"}`)
		case r.Header.Get("Authorization") != "Bearer anonymous":
			w.Header().Set("WWW-Authenticate", `Bearer realm="https://`+r.Host+`/token",service="hub"`)
			w.WriteHeader(http.StatusUnauthorized)
		case manifest && h.limited.Load():
			http.Error(w, `{"errors": [{"code": "TOOMANYREQUESTS", "message": "pull rate limit"}]}`, http.StatusTooManyRequests)
		default:
			store.ServeHTTP(w, r)
		}
	}
}
