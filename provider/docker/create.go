package docker

import (
	"context"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/wire"
	"github.com/agentbox/agentbox/internal/wire/guestconfig"
)

func (p *provider) Create(ctx context.Context, spec agentbox.Spec) (made agentbox.Sandbox, err error) {
	e, err := p.ask(ctx)
	if err != nil {
		return made, err
	}
	config := guestconfig.Container{Hostname: spec.Hostname, Env: spec.Env, GuardDisk: true}
	config.UID, config.GID = e.agentIDs(spec.Mounts)
	options := containerOptions(spec, p.config.Runtime)
	host := options.HostConfig
	if host.Resources, err = e.limit(spec, &made); err != nil {
		return made, err
	}
	host.ShmSize = host.Memory // a browser needs more than the default, and it counts as memory
	if e.gVisor() {            // has no other way to tell the guest which command a process is of
		host.CapAdd = append(host.CapAdd, "SYS_RESOURCE")
	}
	e.extendProfile(host, config.UID == 0)
	root := rootFS{guest: p.guest, layers: spec.Layers, mounts: spec.Mounts, uid: config.UID, gid: config.GID}
	for _, m := range spec.Mounts {
		if err := addMount(m, host, &root); err != nil {
			return made, err
		}
		if m.Access != agentbox.CopyOnWrite {
			config.Targets = append(config.Targets, m.Target)
		}
	}
	addBaseLabels(options, root)
	if spec.Restore != "" {
		if err := (checkpoints{p}).restore(ctx, spec.ID, spec.Restore); err != nil {
			return made, err
		}
	}
	if spec.Keep || spec.Restore != "" {
		err = p.revive(ctx, spec, options, root)
	} else {
		err = p.create(ctx, options, root)
	}
	if err == nil {
		made.Stream, err = p.start(ctx, options.Name, config)
	}
	return made, err
}

func containerOptions(spec agentbox.Spec, runtime string) client.ContainerCreateOptions {
	return client.ContainerCreateOptions{
		Name: containerName(spec.ID),
		Config: &container.Config{
			Hostname: spec.Hostname, User: "0:0", WorkingDir: "/",
			Entrypoint: []string{guestconfig.ContainerProgram, "container"}, Env: []string{"GOMAXPROCS=4"},
			// When this process goes, the guest's input ends, and so does the container.
			OpenStdin: true, StdinOnce: true, AttachStdin: true, AttachStdout: true, AttachStderr: true,
			Labels: map[string]string{idLabel: spec.ID, ownerLabel: spec.Owner, keepLabel: strconv.FormatBool(spec.Keep)},
		},
		HostConfig: &container.HostConfig{
			AutoRemove: !spec.Keep, Runtime: runtime, Init: new(false),
			NetworkMode: "none", IpcMode: container.IPCModePrivate,
			CapDrop: []string{"ALL"}, CapAdd: guestconfig.Capabilities(), SecurityOpt: []string{"no-new-privileges"},
			Sysctls:   map[string]string{"net.ipv4.ip_unprivileged_port_start": "0"},
			LogConfig: container.LogConfig{Type: "none"}, // the guest's output is the stream
		},
	}
}

// agentIDs returns, as the container sees it, the owner of the first mount that
// only its owner could use.
func (e *engine) agentIDs(mounts []agentbox.Mount) (uid, gid int) {
	// Elsewhere the engine's virtual machine shows shared files as anyone's.
	if runtime.GOOS == "linux" && e.OperatingSystem != "Docker Desktop" {
		for _, access := range []agentbox.Access{agentbox.ReadWrite, agentbox.ReadOnly} {
			for _, m := range mounts {
				info, err := os.Stat(m.Source)
				if err != nil || m.Access != access {
					continue
				}
				if e.has("name=rootless") {
					return 0, 0
				}
				owner := info.Sys().(*syscall.Stat_t)
				return int(owner.Uid), int(owner.Gid)
			}
		}
	}
	return wire.AgentID, wire.AgentID
}

func addMount(m agentbox.Mount, host *container.HostConfig, root *rootFS) error {
	if m.Access == agentbox.CopyOnWrite {
		if slices.ContainsFunc(host.Mounts, func(outer mount.Mount) bool { return strings.HasPrefix(m.Target, outer.Target+"/") }) {
			return fault.Inputf("a copy-on-write mount inside another mount, at %s, %w in a container", m.Target, agentbox.ErrUnenforceable)
		}
		root.copies = append(root.copies, m)
		return nil
	}
	// What is mounted below a source would stay writable, so it is left out of one that must not be.
	readOnly := m.Access == agentbox.ReadOnly
	host.Mounts = append(host.Mounts, mount.Mount{
		Type: mount.TypeBind, Source: m.Source, Target: m.Target, ReadOnly: readOnly, BindOptions: &mount.BindOptions{NonRecursive: readOnly},
	})
	return nil
}

// create makes the container, first sending the engine its image if need be.
func (p *provider) create(ctx context.Context, options client.ContainerCreateOptions, root rootFS) (err error) {
	if options.Image, err = root.name(); err != nil {
		return err
	}
	if _, err = p.api.ContainerCreate(ctx, options); errdefs.IsNotFound(err) {
		if err := p.load(ctx, root, options.Image); err != nil {
			return err
		}
		_, err = p.api.ContainerCreate(ctx, options)
	}
	return explain(ctx, "create the container", err)
}
