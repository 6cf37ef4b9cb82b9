package checkpoint

import "context"

func (s *Store) recover(context.Context, []string) ([]string, error) { return nil, nil }
