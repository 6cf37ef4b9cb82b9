// Package private lets this module's packages call methods of the root
// package's types that are no part of the public API:
//
//	bound, err := private.Of(lease).Credentials(ctx)
//
// The root package declares those methods in its file private.go.
package private

// A Part is embedded, under an unexported name, in a public type.
type Part[T any] struct{ methods T }

// New returns a Part that offers methods.
func New[T any](methods T) Part[T] { return Part[T]{methods} }

func (p Part[T]) private() T { return p.methods }

// Of returns the private methods of a value that embeds a [Part].
func Of[T any](holder interface{ private() T }) T { return holder.private() }
