package desktop

import (
	"context"
	"errors"
	"image"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/guest/x11"
	"github.com/agentbox/agentbox/internal/wire"
)

type window struct {
	id      x11.Window
	title   string
	bounds  image.Rectangle
	focused bool
}

func (w window) describe() wire.Window {
	return wire.Window{Title: w.title, X: w.bounds.Min.X, Y: w.bounds.Min.Y, Width: w.bounds.Dx(), Height: w.bounds.Dy(), Focused: w.focused}
}

// unlessGone drops the error that a window causes by closing while it is read.
func unlessGone(err error) error {
	if _, refused := errors.AsType[x11.Error](err); refused {
		return nil
	}
	return err
}

func (d *display) focused(ctx context.Context) (x11.Window, error) {
	active, err := x11.List[x11.Window](ctx, d.x, d.x.Root, d.atoms.activeWindow, 1)
	if len(active) == 0 {
		return 0, err
	}
	return active[0], err
}

func (d *display) title(ctx context.Context, w x11.Window) (string, error) {
	title, err := d.x.Text(ctx, w, d.atoms.name, wire.MaxTitle)
	if title != "" || err != nil {
		return title, err
	}
	return d.x.Text(ctx, w, x11.AtomName, wire.MaxTitle)
}

// windows returns those that are shown, oldest first, and remembers their titles.
func (d *display) windows(ctx context.Context) ([]window, error) {
	ids, err := x11.List[x11.Window](ctx, d.x, d.x.Root, d.atoms.clientList, wire.MaxWindows)
	if err != nil || len(ids) == 0 {
		return nil, err
	}
	focused, err := d.focused(ctx)
	if err != nil {
		return nil, err
	}
	var shown []window
	for _, id := range ids {
		w := window{id: id, focused: id == focused}
		err := d.x.Do(ctx, d.x.Batch().Watch(id))
		if err == nil {
			w.title, err = d.title(ctx, id)
		}
		if err == nil {
			w.bounds, err = d.x.Bounds(ctx, id)
		}
		if unlessGone(err) != nil {
			return nil, err
		}
		if err == nil && !w.bounds.Empty() {
			shown = append(shown, w)
			d.remember(w.title)
		}
	}
	return shown, nil
}

func (d *display) remember(title string) {
	d.titlesMu.Lock()
	defer d.titlesMu.Unlock()
	if len(d.titles) < wire.MaxWindows && !slices.Contains(d.titles, title) {
		d.titles = append(d.titles, title)
	}
}

func (d *display) listWindows(ctx context.Context) (list wire.Windows, err error) {
	shown, err := d.windows(ctx)
	for _, w := range shown {
		list.Open = append(list.Open, w.describe())
	}
	d.titlesMu.Lock()
	defer d.titlesMu.Unlock()
	list.Titles = slices.Clone(d.titles)
	return list, err
}

// matches reports whether title is pattern, in which * stands for any text.
// Spaces around either do not count, and the empty pattern matches everything.
func matches(pattern, title string) bool {
	pattern, title = strings.TrimSpace(pattern), strings.TrimSpace(title)
	first, rest, wild := strings.Cut(pattern, "*")
	if !wild {
		return pattern == "" || pattern == title
	}
	title, ok := strings.CutPrefix(title, first)
	parts := strings.Split(rest, "*")
	for _, part := range parts[:len(parts)-1] {
		if ok {
			_, title, ok = strings.Cut(title, part)
		}
	}
	return ok && strings.HasSuffix(title, parts[len(parts)-1])
}
