//go:build changed

package main

func init() { bonus = 1 }
