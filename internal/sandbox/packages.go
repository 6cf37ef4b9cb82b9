package sandbox

import "context"

func (u *update) changePackages(ctx context.Context) error { return nil }
