package providertest

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/agentbox/agentbox"
)

func checkpointClauses() []clause {
	return []clause{
		{"a kept sandbox is restored and forked, and a fork outlasts it", keptFilesAreRestoredAndForked},
		{"a lease starts from the checkpoint of one that has ended", leaseStartsFromCheckpoint},
	}
}

const (
	changeFiles = `mkdir ~/own; cd ~/own; echo one >file; ln file hard; ln -s file soft; echo shut >shut; chmod 0 shut; chmod 750 .
		touch -d 2001-02-03 file .; echo one >/mnt/cow/edited; rm /mnt/cow/deleted
		sudo rm -r /etc/debian_version /usr/share/common-licenses; sudo mkdir /usr/share/common-licenses`
	describeFiles = `cd ~/own; stat -c '%N %F %a %U %h %Y' . file hard shut; readlink soft; sudo cat file shut /mnt/cow/*
		ls /usr/share/common-licenses /mnt/cow; ls /etc/debian_version || echo deleted`
)

// withCopyOnWrite adds the mount that changeFiles needs.
func (b box) withCopyOnWrite(request agentbox.Request) agentbox.Request {
	dir := b.TempDir()
	for _, name := range []string{"edited", "deleted", "same"} {
		b.ok(os.WriteFile(filepath.Join(dir, name), []byte("host\n"), 0o644))
	}
	request.Mounts = []agentbox.Mount{{Source: dir, Target: "/mnt/cow", Access: agentbox.CopyOnWrite}}
	return request
}

func keptFilesAreRestoredAndForked(b box) {
	if can := b.provider.Capabilities(); can.Checkpoints == nil {
		_, err := b.pool.Checkpoint(b.ctx, "any", "")
		wantRefusal(b.T, err, errors.ErrUnsupported)
		return
	} else if !can.Keep {
		b.Skip("the provider keeps no sandbox")
	}
	request := b.withCopyOnWrite(b.keeping())
	running := b.lease(request)
	running.sh(changeFiles)
	want := running.sh(describeFiles)
	first, err := b.pool.Checkpoint(b.ctx, request.Keep, "first")
	b.ok(err)
	running.sh("echo two >~/own/file; rm ~/own/soft; echo two >/mnt/cow/new; sudo touch /etc/debian_version")
	later := running.sh(describeFiles)
	b.ok(running.held.Release(b.ctx))

	b.ok(b.pool.Restore(b.ctx, request.Keep, first.ID))
	running = b.lease(request)
	running.prints(want, describeFiles)
	b.ok(running.held.Release(b.ctx))

	all, err := b.pool.Checkpoints(b.ctx, request.Keep)
	if err != nil || len(all) != 2 || all[0] != first || all[1].BeforeRestore != first.ID {
		b.Fatalf("got the checkpoints %+v, want the first and the one that the restore took: %v", all, err)
	}
	fork := request
	fork.Keep = b.keeping().Keep
	b.ok(b.pool.Fork(b.ctx, request.Keep, all[1].ID, fork.Keep))
	b.ok(b.pool.Remove(b.ctx, request.Keep))
	b.lease(fork).prints(later, describeFiles)
}

func leaseStartsFromCheckpoint(b box) {
	if b.refuses(agentbox.Request{From: "any"}, errors.ErrUnsupported) {
		return
	}
	request := b.withCopyOnWrite(agentbox.Request{})
	origin := b.lease(request)
	origin.sh(changeFiles)
	want := origin.sh(describeFiles)
	taken, err := origin.held.Checkpoint(b.ctx, "")
	b.ok(err)
	b.ok(origin.held.Release(b.ctx))

	request.From = taken.ID
	fork, err := b.tryLease(request)
	b.ok(b.pool.RemoveCheckpoint(context.Background(), taken.ID))
	b.ok(err)
	fork.prints(want, describeFiles)
}
