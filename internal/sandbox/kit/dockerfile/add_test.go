package dockerfile

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image"
)

// archiveOf has a file of user 7 with that name, and a hard link to it.
func archiveOf(name string) []byte {
	var content bytes.Buffer
	out := tar.NewWriter(&content)
	_ = out.WriteHeader(&tar.Header{Name: name, Mode: 0o640, Uid: 7, Gid: 8, Size: 2})
	_, _ = io.WriteString(out, "hi")
	_ = out.WriteHeader(&tar.Header{Name: "second", Typeflag: tar.TypeLink, Linkname: name})
	_ = out.Close()
	return content.Bytes()
}

func gzipped(plain []byte) []byte {
	var content bytes.Buffer
	out := gzip.NewWriter(&content)
	_, _ = out.Write(plain)
	_ = out.Close()
	return content.Bytes()
}

func TestAddUnpacksAnArchiveWhateverItsName(t *testing.T) {
	plain := archiveOf("./bin/first")
	encoder, _ := zstd.NewWriter(nil)
	for _, data := range [][]byte{plain, gzipped(plain), encoder.EncodeAll(plain, nil)} {
		r := newRig(t)
		r.folder["x.bin"] = &fstest.MapFile{Data: data, Mode: 0o644}
		want := map[string]string{"b.txt": "644 0:0 b", "usr": "755 0:0", "usr/bin": "755 0:0", "usr/bin/first": "640 7:8 second", "second": "640 7:8 hi"}
		got := list(t, r.build("FROM base:1\nADD b.txt x.* /").Delta().Layers)
		if got["usr/bin/first"] == "640 7:8 hi" { // either name may hold the content
			want["usr/bin/first"], want["second"] = "640 7:8 hi", "640 7:8 usr/bin/first"
		}
		if d := cmp.Diff(want, got); d != "" {
			t.Error(d)
		}
		if got := list(t, r.build("FROM scratch\nADD --unpack=false x.bin /").Layers); got["x.bin"] != "644 0:0 "+string(data) {
			t.Error("--unpack=false did not copy the archive")
		}
	}
}

func TestAddCopiesWhatOnlyLooksLikeAnArchive(t *testing.T) {
	for _, data := range [][]byte{nil, gzipped([]byte("text")), []byte("\x1f\x8b"), []byte("BZh no")} {
		r := newRig(t)
		r.folder["x.tar.gz"] = &fstest.MapFile{Data: data, Mode: 0o644}
		if got := list(t, r.build("FROM scratch\nADD x.tar.gz /").Layers)["x.tar.gz"]; got != strings.TrimSuffix("644 0:0 "+string(data), " ") {
			t.Errorf("%q became %q", data, got)
		}
	}
}

func TestAddRefusesAnArchiveThatIsCutOrReachesOut(t *testing.T) {
	for want, data := range map[string][]byte{"leaves the layer": archiveOf("../x"), ".wh.": archiveOf(".wh.etc"), "unexpected EOF": archiveOf("x")[:513]} {
		r := newRig(t)
		r.folder["x.tar"] = &fstest.MapFile{Data: data}
		if _, err := r.try("FROM base:1\nADD x.tar /"); fault.Status(err) != fault.StatusInput || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestMetadataIsKeptAndInherited(t *testing.T) {
	got := newRig(t).build(`FROM scratch AS first
MAINTAINER someone
ARG PORT=80
LABEL a=1 b=2
EXPOSE $PORT 53/UDP 8000-8001
VOLUME ["/data"]
STOPSIGNAL SIGQUIT
HEALTHCHECK --interval=5s --retries=2 CMD curl localhost
ONBUILD ENV FIRED=$PORT
FROM first
LABEL b=3
VOLUME /logs /data
ONBUILD RUN make
`).Config
	want := image.Config{
		Env: []string{"FIRED=80"}, Labels: map[string]string{"a": "1", "b": "3"}, Ports: []string{"53/udp", "80/tcp", "8000/tcp", "8001/tcp"},
		Volumes: []string{"/data", "/logs"}, StopSignal: "SIGQUIT", OnBuild: []string{"RUN make"},
		Healthcheck: &image.Healthcheck{Test: []string{"CMD-SHELL", "curl localhost"}, Interval: 5 * time.Second, Retries: 2},
	}
	if d := cmp.Diff(want, got); d != "" {
		t.Error(d)
	}
}
