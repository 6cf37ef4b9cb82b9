package devcontainer

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/agentbox/agentbox/internal/sandbox/kit/dockerfile"
)

// newRegistry returns the address of a registry on loopback, and the number of its requests.
func newRegistry(t testing.TB) (string, *atomic.Int32) {
	var requests atomic.Int32
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String(), &requests
}

func featureArchive(manifest, script string) []byte {
	var archive bytes.Buffer
	must(0, writeArchive(&archive, ".", []file{{featureManifest, 0o644, manifest}, {featureScript, 0o644, script}}))
	return archive.Bytes()
}

func pushFeature(ref, manifest, script string) {
	artifact := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), "application/vnd.devcontainers")
	must(0, remote.Write(must(name.ParseReference(ref)), must(mutate.AppendLayers(artifact, static.NewLayer(featureArchive(manifest, script), featureLayerType)))))
}

func (p *project) installed() (refs []string) {
	for _, step := range p.steps {
		refs = append(refs, filepath.Base(step.Title))
	}
	return refs
}

func TestFeaturesAreInstalledInOrder(t *testing.T) {
	host, requests := newRegistry(t)
	at := func(text string) string { return strings.ReplaceAll(text, "R/", host+"/") }
	pushFeature(at("R/a:1"), at(`{"installsAfter": ["R/old-name", "R/absent"], "dependsOn": {"R/lib:2": {"x": true}}}`), "")
	pushFeature(at("R/b:1"), at(`{"dependsOn": {"R/lib:2": {"x": true}, "R/docker-in-docker:2": {}}}`), "")
	pushFeature(at("R/lib:2"), `{}`, "")
	pushFeature(at("R/y:latest"), `{"legacyIds": ["old-name"]}`, "")
	pushFeature(at("R/z:1"), `{}`, "")
	const features = `"image": "x", "features": {"R/z:1": {}, "R/y": {}, "R/B:1": true, "R/a:1": {}, "R/off": false}`

	p := newProject(t, configFile, at("{"+features+"}"))
	if !p.build().Setup.Docker {
		t.Error("the feature docker-in-docker does not mean Docker")
	}
	equal(t, "the order", p.installed(), []string{"lib:2", "y", "z:1", "a:1", "B:1"})
	includes(t, "the grants", p.asked, at("fetch the feature R/lib:2"), "docker")

	p.steps = nil
	requests.Store(0)
	if p.build(); p.steps != nil || requests.Load() != 0 {
		t.Errorf("a second build took %d steps and %d requests", len(p.steps), requests.Load())
	}

	p = newProject(t, configFile, at("{"+features+`, "overrideFeatureInstallOrder": ["R/z", "R/b", "R/lib"]}`))
	p.build()
	equal(t, "the overridden order", p.installed(), []string{"z:1", "lib:2", "y", "B:1", "a:1"})
}

func TestAFeatureIsFetchedOnlyOnceApproved(t *testing.T) {
	host, requests := newRegistry(t)
	other, otherRequests := newRegistry(t)
	pushFeature(host+"/a:1", `{"dependsOn": {"`+other+`/lib:1": {}}}`, "")
	p := newProject(t, configFile, `{"image": "x", "features": {"`+host+`/a:1": {}}}`)
	for _, test := range []struct {
		refuse   string
		requests *atomic.Int32
	}{{"/a:1", requests}, {"/lib:1", otherRequests}} {
		p.refuse = test.refuse
		test.requests.Store(0)
		if _, err := p.try(); !errors.Is(err, errRefused) || test.requests.Load() != 0 {
			t.Errorf("refusing %s: got %v after %d requests", test.refuse, err, test.requests.Load())
		}
	}
}

func TestAFeatureGetsItsOptionsAndVariables(t *testing.T) {
	p := newProject(t, configFile, `{"image": "x", "features": {"./f": {"with-pip": false, "3d": "a b"}, "./f/": "1.2"}}`, ".devcontainer/f/install.sh", "",
		".devcontainer/f/"+featureManifest, `{"options": {"version": {"default": "lts"}, "with-pip": {"default": true}}, "containerEnv": {"TOP": "/opt/a \"b\"", "PATH": "${TOP}/bin:${PATH}"}}`)
	c := p.build()
	includes(t, "the first use", p.steps[0].Env, "VERSION=lts", "WITH_PIP=false", "_D=a b", `PATH=/opt/a "b"/bin:`+dockerfile.StockPath)
	includes(t, "the second", p.steps[1].Env, "VERSION=1.2", "WITH_PIP=true")
	if _, leaked := getenv(c.Env, "VERSION"); leaked {
		t.Errorf("an option is a variable of the sandbox: %q", c.Env)
	}
	includes(t, "the sandbox's variables", c.Env, `TOP=/opt/a "b"`)
}

func TestAFeatureComesFromAnAddress(t *testing.T) {
	plain := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(featureArchive("{}", "")) }))
	defer plain.Close()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/f.tgz":
			compressed := gzip.NewWriter(w)
			_, _ = compressed.Write(featureArchive(`{"containerEnv": {"GOT": "it"}}`, ""))
			compressed.Close()
		case "/plain.tgz":
			http.Redirect(w, r, plain.URL, http.StatusFound)
		case "/page.tgz":
			_, _ = io.WriteString(w, strings.Repeat("<html>", 100))
		default:
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	defer func(before http.RoundTripper) { http.DefaultTransport = before }(http.DefaultTransport)
	http.DefaultTransport = server.Client().Transport
	from := func(path string) *project {
		return newProject(t, configFile, `{"image": "x", "features": {"`+server.URL+path+`": {}}}`)
	}
	includes(t, "the variables", from("/f.tgz").build().Env, "GOT=it")
	from("/plain.tgz").fails("without TLS")
	from("/page.tgz").fails("read the feature's archive")
	from("/none.tgz").fails("404")
}

func TestBadFeaturesAreRefused(t *testing.T) {
	host, _ := newRegistry(t)
	pushFeature(host+"/nosy", `{"dependsOn": {"./f": {}}}`, "")
	pushFeature(host+"/huge", `{}`, strings.Repeat("#", maxFeatureBytes))
	must(0, remote.Write(must(name.ParseReference(host+"/image")), empty.Image))
	for ref, want := range map[string]string{
		host + "/nosy": "cannot depend on a folder", host + "/huge": "more than the limit", host + "/image": "not a dev container feature", host + "/none": "404",
		"./f": "wait for each other in a circle: ./f, ./g", "./half": "needs devcontainer-feature.json and install.sh", "./hidden": "is hidden from sandboxes",
	} {
		p := newProject(t, configFile, `{"image": "x", "features": {"`+ref+`": {}}}`, ".devcontainer/half/install.sh", "")
		for name, manifest := range map[string]string{"f": `{"dependsOn": {"./g": {}}}`, "g": `{"installsAfter": ["./f"]}`, "hidden": "{}"} {
			p.write(".devcontainer/"+name+"/"+featureManifest, manifest, ".devcontainer/"+name+"/install.sh", "")
		}
		p.hidden = []string{filepath.Join(p.Folder, ".devcontainer/hidden")}
		p.fails(want)
	}
}

func TestAnImageThatHasDockersFeatureGetsTheSandboxsDocker(t *testing.T) {
	p := newProject(t, configFile, `{"image": "x"}`)
	p.base.Labels = map[string]string{metadataLabel: `[{"id": "r.test/features/docker-outside-of-docker:1", "entrypoint": "/init.sh", "privileged": true}]`}
	if c := p.build(); !c.Setup.Docker || c.Entrypoints != nil || c.Setup.Skipped != nil {
		t.Errorf("got %+v", c)
	}
}
