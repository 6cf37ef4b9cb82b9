package imagediff

import "image"

// A Cluster is a group of pixels that lie near one another.
type Cluster struct {
	Bounds image.Rectangle
	Pixels []image.Point
}

// Clusters divides m into groups. Pixels up to reach apart, across and down, are always in one
// group; a gap of twice that always separates them.
func (m *Mask) Clusters(reach int) []Cluster {
	cells := map[image.Point][]image.Point{}
	var order []image.Point
	for x, y := range m.All {
		cell := image.Pt(x, y).Div(reach)
		if cells[cell] == nil {
			order = append(order, cell)
		}
		cells[cell] = append(cells[cell], image.Pt(x, y))
	}
	var clusters []Cluster
	for _, first := range order {
		var c Cluster
		for open := []image.Point{first}; len(open) > 0; open = open[1:] {
			cell := open[0]
			if cells[cell] == nil {
				continue
			}
			c.Pixels = append(c.Pixels, cells[cell]...)
			delete(cells, cell)
			for i := range 9 {
				open = append(open, cell.Add(image.Pt(i%3-1, i/3-1)))
			}
		}
		for _, p := range c.Pixels {
			c.Bounds = c.Bounds.Union(Pixel(p.X, p.Y))
		}
		if len(c.Pixels) > 0 {
			clusters = append(clusters, c)
		}
	}
	return clusters
}

// Rectangles returns areas that do not overlap and together are exactly m.
func (m *Mask) Rectangles() []image.Rectangle {
	var areas []image.Rectangle
	last := map[[2]int]int{} // the latest area with these left and right edges
	for y := range m.screen.Dy() {
		for x := 0; x < m.screen.Dx(); x++ {
			left := x
			for x < m.screen.Dx() && m.Has(x, y) {
				x++
			}
			switch i, ok := last[[2]int{left, x}]; {
			case left == x:
			case ok && areas[i].Max.Y == y:
				areas[i].Max.Y++
			default:
				last[[2]int{left, x}] = len(areas)
				areas = append(areas, image.Rect(left, y, x, y+1))
			}
		}
	}
	return areas
}
