// Package kubernetes runs each sandbox as a pod. The pod has no network and no
// service-account token, and runs the same guest on the same layers as every
// other provider. Its stream is an exec through the API server.
//
// Neither the cluster's address and credentials nor its responses appear in
// anything that the package returns.
package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/agentbox/agentbox"
	_ "github.com/agentbox/agentbox/imagebuilder" // which a pool needs
	"github.com/agentbox/agentbox/internal/backend/upload"
	"github.com/agentbox/agentbox/internal/wire"
	"github.com/agentbox/agentbox/internal/wire/guestconfig"
)

// Name is the provider's name.
const Name = "kubernetes"

// Config sets up the provider. Only Registry is required.
type Config struct {
	// Registry is the repository that images are pushed to and that the nodes
	// pull from, as HOST/PATH. It is logged in to as Docker would.
	Registry string
	// PullSecret names a secret of the namespace for the nodes to pull with.
	PullSecret string
	// Kubeconfig is a file's path. The default is that of kubectl, or else the
	// service account of the pod that this runs in.
	Kubeconfig string
	// Context and Namespace take the place of the kubeconfig's current ones.
	Context, Namespace string
	// RuntimeClass names one of the cluster's, such as Kata's.
	RuntimeClass string
	// Lifetime is when the cluster ends a pod whose lease is shorter, however
	// often that is renewed: a pod's deadline cannot be put off. The default is a day.
	Lifetime time.Duration
	// Patience is how long a pod may wait for a node. The default is two minutes.
	Patience time.Duration
	// Progress, which may be nil, is told when an image has to be pushed.
	Progress func(agentbox.Progress)
}

// Why a pod did not start, or ended. A namespace's quota gives [agentbox.ErrQuota],
// the memory limit [agentbox.ErrOutOfMemory], and the pod's deadline [agentbox.ErrExpired].
var (
	ErrUnschedulable = errors.New("no node can take the pod")
	ErrImagePull     = errors.New("the node cannot pull the image")
	ErrEvicted       = errors.New("the pod was evicted")
)

// linger is how long a guest waits for a new stream: longer than an API server takes to restart.
const linger = 2 * time.Minute

type provider struct {
	config Config
	api    *api
	images *images
}

// New returns the provider. It does not yet contact the cluster: if that does
// not answer, Create returns [agentbox.ErrUnavailable].
func New(config Config) (_ agentbox.Provider, err error) {
	config.Lifetime, config.Patience = cmp.Or(config.Lifetime, 24*time.Hour), cmp.Or(config.Patience, 2*time.Minute)
	p := &provider{config: config}
	if p.images, err = newImages(config); err != nil {
		return nil, err
	}
	if p.api, err = newAPI(config); err != nil {
		return nil, err
	}
	return p, nil
}

func (*provider) Name() string { return Name }

func (*provider) Capabilities() agentbox.Capabilities {
	return agentbox.Capabilities{ReadOnlyMounts: true}
}

func (p *provider) Create(ctx context.Context, spec agentbox.Spec) (made agentbox.Sandbox, err error) {
	made = enforced(spec)
	image, err := p.images.publish(ctx, spec.Layers)
	if err != nil {
		return made, err
	}
	wanted, created := p.config.pod(spec, made.Limits, image), new(core.Pod)
	if err := p.api.call(ctx, "create the pod", http.MethodPost, "", nil, wanted, created); err != nil {
		return made, err
	}
	if err := checkAdmitted(wanted, created); err != nil {
		return made, err
	}
	config := guestconfig.Container{Hostname: spec.Hostname, Env: spec.Env, UID: wire.AgentID, GID: wire.AgentID}
	if len(spec.Mounts) > 0 {
		filled, err := p.start(ctx, wanted.Name, fillContainer, func(w io.Writer) error { return upload.Pack(w, spec.Mounts) })
		if err != nil {
			return made, err
		}
		filled.Close()
	}
	for _, m := range spec.Mounts {
		config.Targets = append(config.Targets, m.Target)
	}
	made.Stream, err = p.start(ctx, wanted.Name, sandboxContainer, func(w io.Writer) error { return guestconfig.WriteLine(w, config) })
	if errors.Is(err, ErrImagePull) {
		p.images.forget(image)
	}
	return made, err
}

func (p *provider) Connect(ctx context.Context, id string) (io.ReadWriteCloser, error) {
	pod := new(core.Pod)
	err := p.api.call(ctx, "look for the pod", http.MethodGet, podName(id), nil, nil, pod)
	if errors.Is(err, errNotFound) {
		pod = nil
	} else if err != nil {
		return nil, err
	}
	if cause := failure(pod); cause != nil {
		return nil, fmt.Errorf("%w: %w", agentbox.ErrClosed, cause)
	}
	return p.api.join(ctx, pod.Name, sandboxContainer)
}

func (p *provider) Stop(ctx context.Context, id string) error { return p.Destroy(ctx, id) }

func (p *provider) Destroy(ctx context.Context, id string) error {
	// Without any grace, the pod would be forgotten while its processes still ran.
	err := p.api.call(ctx, "delete the pod", http.MethodDelete, podName(id), url.Values{"gracePeriodSeconds": {"1"}}, nil, nil)
	if errors.Is(err, errNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return p.api.watch(ctx, podName(id), func(pod *core.Pod) bool { return pod == nil || finished(pod) })
}

func (p *provider) List(ctx context.Context, owner string) (sandboxes []agentbox.Listing, _ error) {
	for query := (url.Values{"labelSelector": {ownerLabel + "=" + ownerValue(owner)}, "limit": {"500"}}); ; {
		var page core.PodList
		if err := p.api.call(ctx, "list pods", http.MethodGet, "", query, nil, &page); err != nil {
			return nil, err
		}
		for _, pod := range page.Items {
			if over := finished(&pod); !over || pod.DeletionTimestamp == nil {
				sandboxes = append(sandboxes, agentbox.Listing{ID: pod.Labels[idLabel], Running: !over})
			}
		}
		if page.Continue == "" {
			return sandboxes, nil
		}
		query.Set("continue", page.Continue)
	}
}
