// Package sandbox owns a sandbox's life.
//
// A [Spec] says what is wanted. [Prepare] makes a [Plan] of it, and [Plan.Start]
// is the only sequence that boots one: for commands, applications, MCP, tasks and
// the server alike. A [Store] holds the sandboxes that have a name, and
// [Kept.Update] is the only way to change one.
//
// The package reads no flags and prints nothing: it tells its Host what a person
// should know. It knows providers only through the pools that it is given.
package sandbox
