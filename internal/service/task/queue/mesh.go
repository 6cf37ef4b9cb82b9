package queue

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/admin"
	"github.com/agentbox/agentbox/internal/sandbox/workload"
	"github.com/agentbox/agentbox/internal/sys/yamlfile"
)

// dial returns a client, which the caller closes, and the control plane's address.
func (m *Mesh) dial() (*admin.Client, string, error) {
	address, err := mesh.ParseAddress(m.ControlPlane)
	if err != nil {
		return nil, "", yamlfile.At(err, "control_plane")
	}
	own, err := mesh.ParseAddress(cmp.Or(m.Admin, m.ControlPlane))
	if err != nil {
		return nil, "", yamlfile.At(err, "admin")
	}
	token, err := mesh.ReadToken(m.TokenFile)
	if err != nil {
		return nil, "", yamlfile.At(err, "token_file")
	}
	return admin.Remote(own, token), address, nil
}

// join mints a token for one lease. It is on record before a node can spend it,
// so the node is revoked even if this replica dies.
func (q *queue) join(ctx context.Context, choice *workload.Choice) (leave func(), _ error) {
	client, address, err := q.Mesh.dial()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	token, err := client.CreateToken(ctx, admin.TokenRequest{Role: q.Mesh.Role, Labels: q.Mesh.Labels, TTL: q.bounds.Timeout, Description: "a task of agentbox serve"})
	if err == nil {
		err = q.update(ctx, `INSERT INTO task_mesh_tokens VALUES ($1, $2)`, token.ID, q.me)
	}
	if err != nil {
		return nil, err
	}
	if !slices.Contains(choice.Kits, "agentmesh") {
		choice.Kits = append(choice.Kits, "agentmesh")
	}
	choice.Args = append(choice.Args, "agentmesh.controlPlane="+address, "agentmesh.token="+token.Secret, "agentmesh.labels="+q.Mesh.Labels.String())
	return func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stepTimeout)
		defer cancel()
		err := q.update(ctx, `UPDATE task_mesh_tokens SET holder = '' WHERE id = $1`, token.ID)
		if err == nil {
			err = q.revokeOrphans(ctx)
		}
		if err != nil {
			q.server.Log.Warn("a mesh node is not revoked yet", "token", token.ID, "error", err)
		}
	}, nil
}

// revokeOrphans ends the tokens, and their nodes, whose lease has ended or whose replica is dead.
func (q *queue) revokeOrphans(ctx context.Context) error {
	ids, err := texts(ctx, q.db, `SELECT id FROM task_mesh_tokens WHERE holder NOT IN (SELECT id FROM server_replicas)`)
	if err != nil || len(ids) == 0 || q.Mesh == nil {
		return err
	}
	client, _, err := q.Mesh.dial()
	if err != nil {
		return err
	}
	defer client.Close()
	var all error
	for _, id := range ids {
		token, err := client.RevokeToken(ctx, id)
		if err == nil && token.Node != "" {
			_, err = client.RevokeNode(ctx, token.Node)
		}
		if err == nil {
			_, err = q.db.ExecContext(ctx, `DELETE FROM task_mesh_tokens WHERE id = $1`, id)
		}
		all = errors.Join(all, err)
	}
	return all
}
