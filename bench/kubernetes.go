//go:build linux

package main

import (
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/testenv/engines"
	"github.com/agentbox/agentbox/provider/kubernetes"
)

func kube(b *bench) (err error) {
	cluster, err := engines.Kubernetes(b.ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	provider, err := kubernetes.New(kubernetes.Config{Kubeconfig: cluster.Kubeconfig, Registry: cluster.Registry + "/sandbox"})
	if err != nil {
		return err
	}
	pool, err := agentbox.NewPool(agentbox.Config{Provider: provider})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, pool.Close()) }()
	first, err := pool.Acquire(b.ctx, agentbox.Request{})
	if err != nil {
		return err
	}
	admin := []string{"--kubeconfig", cluster.Kubeconfig, "--cache-dir", b.dir + "/kubectl"}
	pod := "agentbox-" + first.ID()
	if err := b.compare("Kubernetes: `Runner.Run` of `true`", 21, timesFaster(10),
		contender{do: func() error { _, err := first.Runner().Output(b.ctx, "true"); return err }},
		contender{name: "`kubectl exec`", do: b.command(cluster.Kubectl, append(admin, "exec", pod, "--", "true")...)}); err != nil {
		return err
	}
	image, err := exec.Command(cluster.Kubectl, append(admin, "get", "pod", pod, "--output=jsonpath={.spec.containers[0].image}")...).Output()
	if err != nil {
		return err
	}
	var lease *agentbox.Lease
	acquire := func() (err error) {
		lease, err = pool.Acquire(b.ctx, agentbox.Request{})
		return err
	}
	if err := b.compare("Kubernetes: `Pool.Acquire`", 5, addsAtMost(300*time.Millisecond),
		contender{do: acquire, after: func() error { return lease.Release(b.ctx) }},
		contender{name: "a bare pod of the same image", do: func() error { return cluster.RunPod(b.ctx, string(image)) }}); err != nil {
		return err
	}
	return kubeCosts(b, cluster, pool)
}

// kubeCosts prints what docs/kubernetes.md sizes a cluster from.
func kubeCosts(b *bench, cluster *engines.Cluster, pool *agentbox.Pool) error {
	count := 16
	if b.quick {
		count = 3
	}
	node, owner, began := treePSS(cluster.PID()), ownMemory(), time.Now()
	errs := make(chan error)
	for range count {
		go func() {
			_, err := pool.Acquire(b.ctx, agentbox.Request{})
			errs <- err
		}()
	}
	var err error
	for range count {
		err = errors.Join(err, <-errs)
	}
	if err != nil {
		return err
	}
	n := float64(count)
	row := func(figure, format string, value float64) {
		fmt.Printf("| Kubernetes: %s | "+format+" | | | | |\n", figure, value)
	}
	row("leases started a second, one node", "%.1f", n/time.Since(began).Seconds())
	row("cluster memory per idle lease", "%.1f MiB", (treePSS(cluster.PID())-node)/n)
	row("owner memory per idle lease", "%.0f KiB", (ownMemory()-owner)/n/(1<<10))
	return nil
}

func ownMemory() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the first only empties the pools
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc + stats.StackInuse)
}
