package agentbox_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/provider/local"
)

func Example() {
	ctx := context.Background()
	provider, err := local.New(local.Config{})
	if err != nil {
		log.Fatal(err)
	}
	pool, err := agentbox.NewPool(agentbox.Config{Provider: provider, Quota: agentbox.Quota{Active: 1}})
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	lease, err := pool.Acquire(ctx, agentbox.Request{Task: "count words", Duration: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	defer lease.Release(ctx) //nolint:errcheck // Close reports a sandbox that would not stop

	runner := lease.Runner()
	if err := runner.WriteFile(ctx, "poem.txt", []byte("so much depends"), 0o644); err != nil {
		log.Fatal(err)
	}
	result, err := runner.Run(ctx, agentbox.Command{Args: []string{"wc", "-w", "poem.txt"}})
	if err != nil {
		log.Fatal(err)
	}
	os.Stdout.Write(result.Stdout)

	_, err = runner.ReadFile(ctx, "../../../etc/passwd")
	fmt.Println(errors.Is(err, agentbox.ErrOutside))
	_, err = pool.Acquire(ctx, agentbox.Request{})
	fmt.Println(err)

	// Output:
	// 3 poem.txt
	// true
	// over quota: the most leases at once is 1
}

func ExampleLease_Checkpoint() {
	ctx := context.Background()
	provider, err := local.New(local.Config{})
	if err != nil {
		log.Fatal(err)
	}
	pool, err := agentbox.NewPool(agentbox.Config{Provider: provider})
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	// Prepare a sandbox once.
	lease, err := pool.Acquire(ctx, agentbox.Request{})
	if err != nil {
		log.Fatal(err)
	}
	if err := lease.Runner().WriteFile(ctx, "log", []byte("prepared"), 0o644); err != nil {
		log.Fatal(err)
	}
	ready, err := lease.Checkpoint(ctx, "ready")
	if err != nil {
		log.Fatal(err)
	}

	// Start it many times. Each fork has files of its own.
	for _, name := range []string{"one", "two"} {
		fork, err := pool.Acquire(ctx, agentbox.Request{From: ready.ID})
		if err != nil {
			log.Fatal(err)
		}
		out, err := fork.Runner().Output(ctx, "sh", "-c", "echo , then $0 >>log; cat log", name)
		if err != nil {
			log.Fatal(err)
		}
		os.Stdout.Write(out)
	}

	// Output:
	// prepared, then one
	// prepared, then two
}
