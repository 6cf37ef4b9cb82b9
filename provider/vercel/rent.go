package vercel

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"os"

	"github.com/klauspost/compress/gzip"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/backend/hosted"
)

const memoryPerCPU = 2048 << 20

type object = map[string]any

// vCPUs returns the smallest size that Vercel offers and that is large enough: one, or an even number.
func vCPUs(r hosted.Rental) int {
	n := int(math.Ceil(max(1, r.CPUs, float64(r.Memory)/memoryPerCPU)))
	if n > 1 {
		n += n % 2
	}
	return n
}

// Rent names the machine after the sandbox, so Destroy finds it even if the reply is lost.
func (v *vendor) Rent(ctx context.Context, r hosted.Rental) (_ string, err error) {
	request := object{
		"projectId": v.project, "name": prefix + r.ID, "tags": object{ownerTag: r.Owner}, "ports": []int{hosted.Port},
		"persistent": false, "networkPolicy": object{"mode": "deny-all"},
		"timeout": hosted.Term.Milliseconds(), "resources": object{"vcpus": vCPUs(r)},
	}
	var program []byte
	if v.image != "" {
		request["image"] = v.image
	} else if program, err = v.program(); err != nil {
		return "", err
	}
	var m machine
	if err := v.api.Call(ctx, "rent a machine", http.MethodPost, "/v3/sandboxes?teamId="+url.QueryEscape(v.team), request, &m); err != nil {
		return "", err
	}
	if m.Sandbox.Persistent || m.Session.NetworkPolicy.Mode != "deny-all" {
		return "", fmt.Errorf("a disposable machine with a closed network %w: Vercel did not confirm both", agentbox.ErrUnenforceable)
	}
	command := "agentbox"
	if program != nil {
		upload := v.api
		upload.Header = http.Header{"Content-Type": {"application/gzip"}, "X-Cwd": {m.Session.Cwd}}
		if err := upload.Call(ctx, "upload agentbox", http.MethodPost, v.session(m, "fs/write"), program, nil); err != nil {
			return "", err
		}
		command = m.Session.Cwd + "/agentbox"
	}
	start := object{
		"command": command, "args": []string{"machine", r.ID, r.Digest}, "sudo": true, // for the cgroups
		"env": object{"AGENTBOX_HOME": "/var/lib/agentbox"},
	}
	if err := v.api.Call(ctx, "start agentbox", http.MethodPost, v.session(m, "cmd"), start, nil); err != nil {
		return "", err
	}
	return m.stream()
}

// packProgram returns agentbox as the archive that Vercel takes.
func packProgram() ([]byte, error) {
	path, err := hosted.Program("agentbox")
	if err != nil {
		return nil, err
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var packed bytes.Buffer
	compressor, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // fails only for a bad level
	archive := tar.NewWriter(compressor)
	if err = archive.WriteHeader(&tar.Header{Name: "agentbox", Mode: 0o755, Size: int64(len(content))}); err == nil {
		_, err = archive.Write(content)
	}
	err = errors.Join(err, archive.Close(), compressor.Close())
	return packed.Bytes(), err
}
