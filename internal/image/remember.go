package image

import (
	"context"
	"errors"
	"io/fs"
)

// Remember makes key stand for layers, in the place of any earlier ones. Prune may forget it.
func (s *Store) Remember(key string, layers []Layer) error {
	return writeRecord(s.recordPath(Key("remembered", key)), Image{Layers: layers})
}

// Recall returns the layers that were last remembered under key, or none.
func (s *Store) Recall(ctx context.Context, key string) ([]Layer, error) {
	image, err := s.load(ctx, Key("remembered", key))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return image.Layers, err
}
