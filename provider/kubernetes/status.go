package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
)

// startTimeout is the longest that a node may take to pull an image and start a container.
const startTimeout = 15 * time.Minute

// awaitRunning returns when a container runs, or with the reason that it will not.
func (p *provider) awaitRunning(ctx context.Context, name, container string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, p.config.Patience+startTimeout, errors.New("its node did not start it; the namespace's events say why"))
	defer cancel()
	// A pod that fits nowhere is given time, since an autoscaler may add a node.
	patient, stop := context.WithTimeout(ctx, p.config.Patience)
	defer stop()
	var last *core.Pod
	settled := func(pod *core.Pod) bool {
		last = pod
		return failure(pod) != nil || slices.ContainsFunc(statuses(pod), func(s core.ContainerStatus) bool { return s.Name == container && s.State.Running != nil })
	}
	err := p.api.watch(patient, name, settled)
	if err != nil && patient.Err() != nil {
		err = p.api.watch(ctx, name, func(pod *core.Pod) bool { return settled(pod) || unschedulable(pod) != nil })
	}
	if err != nil {
		return err
	}
	// Independent: both only read the status.
	return cmp.Or(failure(last), unschedulable(last))
}

// blame returns the pod's own failure in the place of err, if one shows soon.
func (p *provider) blame(ctx context.Context, name string, err error) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	var cause error
	_ = p.api.watch(ctx, name, func(pod *core.Pod) bool {
		cause = failure(pod)
		return cause != nil
	})
	return cmp.Or(cause, err)
}

func statuses(pod *core.Pod) []core.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// finished reports whether none of a pod's processes run, or will.
func finished(pod *core.Pod) bool {
	return pod.Status.Phase == core.PodSucceeded || pod.Status.Phase == core.PodFailed ||
		slices.ContainsFunc(pod.Status.ContainerStatuses, func(s core.ContainerStatus) bool { return s.Name == sandboxContainer && s.State.Terminated != nil })
}

func condition(pod *core.Pod, kind core.PodConditionType) core.PodCondition {
	if pod != nil {
		for _, c := range pod.Status.Conditions {
			if c.Type == kind {
				return c
			}
		}
	}
	return core.PodCondition{}
}

func unschedulable(pod *core.Pod) error {
	scheduled := condition(pod, core.PodScheduled)
	if scheduled.Reason != core.PodReasonUnschedulable {
		return nil
	}
	return fault.Hint(because(ErrUnschedulable, scheduled.Message, "insufficient cpu", "insufficient memory", "too many pods", "untolerated taint", "node affinity/selector"),
		"ask for less with --cpus and --memory, or add a node")
}

// failure returns why a pod, which is nil if it is gone, cannot hold a sandbox, or else nil.
func failure(pod *core.Pod) error {
	deleted := errors.New("the pod was deleted")
	switch {
	case pod == nil:
		return deleted
	case pod.Status.Reason == "Evicted", condition(pod, core.DisruptionTarget).Status == core.ConditionTrue:
		said := pod.Status.Message + condition(pod, core.DisruptionTarget).Reason
		return fault.Hint(because(ErrEvicted, said, "memory", "ephemeral", "preemption"), "its files are gone: lease another sandbox")
	case pod.Status.Reason == "DeadlineExceeded":
		return fault.Hint(fmt.Errorf("%w: the pod reached its deadline", agentbox.ErrExpired), "ask for a longer lease at the start, or raise AGENTBOX_KUBERNETES_LIFETIME")
	case strings.HasPrefix(pod.Status.Reason, "OutOf"): // the kubelet's own refusal
		return ErrUnschedulable
	case pod.DeletionTimestamp != nil:
		return deleted
	}
	for _, s := range statuses(pod) {
		switch waiting, ended := s.State.Waiting, s.State.Terminated; {
		case waiting != nil && strings.Contains(waiting.Reason, "Image"):
			return fault.Hint(because(ErrImagePull, waiting.Message, "not found", "unauthorized", "denied", "no such host", "connection refused", "certificate"),
				"the nodes must reach the registry by the same name; a private one needs AGENTBOX_KUBERNETES_PULL_SECRET")
		case waiting != nil && strings.HasSuffix(waiting.Reason, "Error"):
			return errors.New("the node cannot make the pod's container; the namespace's events say why")
		case ended != nil && (ended.Reason == "OOMKilled" && ended.ExitCode != 0):
			return fault.Hint(agentbox.ErrOutOfMemory, "raise --memory")
		case ended != nil && (s.Name == sandboxContainer || ended.ExitCode != 0):
			return fmt.Errorf("the guest ended with status %d", ended.ExitCode)
		}
	}
	if finished(pod) {
		return errors.New("the node refused the pod; the namespace's events say why")
	}
	return nil
}

// because adds to err those of the known reasons that the cluster's message has, and nothing else of it.
func because(err error, message string, known ...string) error {
	message = strings.ToLower(message)
	if known = slices.DeleteFunc(known, func(reason string) bool { return !strings.Contains(message, reason) }); len(known) == 0 {
		return err
	}
	return fmt.Errorf("%w (%s)", err, strings.Join(known, ", "))
}
