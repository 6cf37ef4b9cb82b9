package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/agentbox/agentbox/internal/service/server/api"
)

// A Checkpoint is an [agentbox.Checkpoint], with its token's name and its provider.
type Checkpoint = api.Checkpoint

// Checkpoint takes a checkpoint of a lease's files. It outlasts the lease. The label may be empty.
func (c *Client) Checkpoint(ctx context.Context, lease, label string) (taken Checkpoint, err error) {
	err = c.Do(ctx, http.MethodPost, path(lease)+"/checkpoints", map[string]string{"label": label}, &taken)
	return taken, err
}

// Checkpoints lists those of a lease, or for "" all that the token may see, oldest first.
func (c *Client) Checkpoints(ctx context.Context, lease string) (all []Checkpoint, err error) {
	err = c.Do(ctx, http.MethodGet, "/v1/checkpoints?lease="+url.QueryEscape(lease), nil, &all)
	return all, err
}

// Restore starts a lease again on the files of one of its checkpoints, and returns a new checkpoint
// that undoes this. The lease's processes and connections end, so Open it again afterwards.
func (c *Client) Restore(ctx context.Context, lease, checkpoint string) (before Checkpoint, err error) {
	err = c.Do(ctx, http.MethodPost, path(lease)+"/restore", map[string]string{"checkpoint": checkpoint}, &before)
	return before, err
}

// Fork is Create of a lease that starts from a checkpoint. That decides the provider,
// workload, kits, image, repository and dir, so the order leaves them out.
func (c *Client) Fork(ctx context.Context, checkpoint string, order Order) (record Record, err error) {
	err = c.Do(ctx, http.MethodPost, checkpointPath(checkpoint)+"/fork", order, &record)
	return record, err
}

// RemoveCheckpoint deletes one. The leases that started from it keep their files.
func (c *Client) RemoveCheckpoint(ctx context.Context, checkpoint string) error {
	return c.Do(ctx, http.MethodDelete, checkpointPath(checkpoint), nil, nil)
}

func checkpointPath(id string) string { return "/v1/checkpoints/" + url.PathEscape(id) }
