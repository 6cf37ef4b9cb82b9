package kubernetes

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/wire"
	"github.com/agentbox/agentbox/internal/wire/guestconfig"
)

const (
	idLabel    = "agentbox.id"
	ownerLabel = "agentbox.owner"

	sandboxContainer = "sandbox"
	fillContainer    = "fill"

	defaultMemory = 2 << 30
	// What a pod reserves of a resource whose limit was not asked for.
	leastMemory, leastCPUs = 128 << 20, 0.05
)

func podName(id string) string { return "agentbox-" + id }

// ownerValue fits any owner into a label.
func ownerValue(owner string) string { return image.Key(owner)[:32] }

// enforced returns the limits that a pod will have, and the defaults that it will not.
func enforced(spec agentbox.Spec) agentbox.Sandbox {
	made := agentbox.Sandbox{
		Linger: linger, NotApplied: map[string]error{},
		Limits: spec.Limits.Or(spec.Defaults).Or(agentbox.Limits{Memory: defaultMemory}),
	}
	if made.Limits.Processes > 0 {
		made.NotApplied["processes"] = fault.Hint(errors.New("the only such limit is for all the pods of a node"), "set podPidsLimit in the kubelets")
	}
	if made.Limits.Disk > 0 {
		made.NotApplied["disk"] = fault.Hint(errors.New("a pod is only evicted, some time after it wrote too much"), "give the namespace a LimitRange for ephemeral-storage")
	}
	made.Limits.Processes, made.Limits.Disk = 0, 0
	return made
}

func resources(asked, limits agentbox.Limits) core.ResourceRequirements {
	list := func(memory int64, cpus float64) core.ResourceList {
		l := core.ResourceList{core.ResourceMemory: *resource.NewQuantity(memory, resource.BinarySI)}
		if cpus > 0 {
			l[core.ResourceCPU] = *resource.NewMilliQuantity(int64(cpus*1000), resource.DecimalSI)
		}
		return l
	}
	return core.ResourceRequirements{
		Limits:   list(limits.Memory, limits.CPUs),
		Requests: list(cmp.Or(asked.Memory, min(limits.Memory, leastMemory)), cmp.Or(asked.CPUs, min(cmp.Or(limits.CPUs, leastCPUs), leastCPUs))),
	}
}

func (c Config) pod(spec agentbox.Spec, limits agentbox.Limits, image string) *core.Pod {
	container := func(name, role string, uid int64, capabilities []string, mount core.VolumeMount) core.Container {
		granted := &core.Capabilities{Drop: []core.Capability{"ALL"}}
		for _, capability := range capabilities {
			granted.Add = append(granted.Add, core.Capability(capability))
		}
		return core.Container{
			Name: name, Image: image, ImagePullPolicy: core.PullIfNotPresent, Command: []string{guestconfig.ContainerProgram, role}, WorkingDir: "/",
			Env:       []core.EnvVar{{Name: "GOMAXPROCS", Value: "4"}, {Name: guestconfig.KeyVariable, Value: rand.Text()}},
			Resources: resources(spec.Limits, limits), VolumeMounts: []core.VolumeMount{mount},
			SecurityContext: &core.SecurityContext{RunAsUser: &uid, RunAsGroup: &uid, AllowPrivilegeEscalation: new(false), Capabilities: granted},
		}
	}
	sandbox := container(sandboxContainer, "pod", 0, guestconfig.Capabilities(), core.VolumeMount{Name: "shm", MountPath: "/dev/shm"})
	for i, m := range spec.Mounts {
		sandbox.VolumeMounts = append(sandbox.VolumeMounts, core.VolumeMount{
			Name: "mounts", SubPath: strconv.Itoa(i), MountPath: m.Target, ReadOnly: m.Access != agentbox.CopyOnWrite,
		})
	}
	// The pool and the guest end a lease first, and can tell why.
	life := max(time.Until(spec.Deadline)+3*time.Second, c.Lifetime)
	pod := &core.Pod{
		TypeMeta: meta.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: meta.ObjectMeta{
			Name:   podName(spec.ID),
			Labels: map[string]string{"app.kubernetes.io/managed-by": "agentbox", idLabel: spec.ID, ownerLabel: ownerValue(spec.Owner)},
		},
		Spec: core.PodSpec{
			Hostname: spec.Hostname, Containers: []core.Container{sandbox},
			RestartPolicy: core.RestartPolicyNever, ActiveDeadlineSeconds: new(int64(life.Seconds())), TerminationGracePeriodSeconds: new(int64(1)),
			AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
			DNSPolicy: core.DNSNone, DNSConfig: &core.PodDNSConfig{Nameservers: []string{"127.0.0.1"}},
			NodeSelector: map[string]string{core.LabelOSStable: "linux", core.LabelArchStable: architecture},
			SecurityContext: &core.PodSecurityContext{
				SeccompProfile: &core.SeccompProfile{Type: core.SeccompProfileTypeRuntimeDefault},
				Sysctls:        []core.Sysctl{{Name: "net.ipv4.ip_unprivileged_port_start", Value: "0"}},
			},
			// A browser needs more shared memory than the default, and it counts as memory.
			Volumes: []core.Volume{{Name: "shm", VolumeSource: core.VolumeSource{EmptyDir: &core.EmptyDirVolumeSource{Medium: core.StorageMediumMemory}}}},
		},
	}
	if len(spec.Mounts) > 0 { // only a container that has ended by the time the workload starts can write them all
		pod.Spec.Volumes = append(pod.Spec.Volumes, core.Volume{Name: "mounts", VolumeSource: core.VolumeSource{EmptyDir: new(core.EmptyDirVolumeSource)}})
		pod.Spec.InitContainers = []core.Container{container(fillContainer, "fill", wire.AgentID, nil, core.VolumeMount{Name: "mounts", MountPath: guestconfig.FillDir})}
	}
	if c.RuntimeClass != "" {
		pod.Spec.RuntimeClassName = &c.RuntimeClass
	}
	if c.PullSecret != "" {
		pod.Spec.ImagePullSecrets = []core.LocalObjectReference{{Name: c.PullSecret}}
	}
	return pod
}

// checkAdmitted refuses a pod into which the cluster's webhooks have put a way
// out: a sidecar on its loopback, a volume with credentials, or the node's own network.
func checkAdmitted(wanted, created *core.Pod) error {
	sameMounts := func(a, b core.Container) bool { return len(a.VolumeMounts) == len(b.VolumeMounts) }
	if got := created.Spec; got.HostNetwork || got.HostPID || got.HostIPC ||
		!slices.EqualFunc(wanted.Spec.Containers, got.Containers, sameMounts) || len(wanted.Spec.InitContainers) != len(got.InitContainers) {
		return fault.Hint(fmt.Errorf("isolation %w: the cluster added a container, a volume or a namespace of the node to the pod", agentbox.ErrUnenforceable),
			"turn off sidecar and credential injection in the sandboxes' namespace")
	}
	return nil
}
