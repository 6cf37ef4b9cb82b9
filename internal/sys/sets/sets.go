// Package sets treats slices as sets, and keeps their order.
package sets

import "slices"

// Without returns a copy of all without the unwanted items, in linear time.
func Without[T comparable](all, unwanted []T) []T {
	drop := map[T]bool{}
	for _, item := range unwanted {
		drop[item] = true
	}
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return drop[item] })
}
