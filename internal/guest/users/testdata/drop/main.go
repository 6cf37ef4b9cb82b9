// Command drop becomes 1000:1000 on all of its threads, and then runs a program in its own
// place or, after the argument "fork", as a child.
package main

import (
	"log"
	"os"
	"os/exec"
	"syscall"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	check(syscall.Setgroups([]int{1000}))
	check(syscall.Setgid(1000))
	check(syscall.Setuid(1000))
	if os.Args[1] != "fork" {
		check(syscall.Exec(os.Args[1], os.Args[1:], os.Environ()))
	}
	child := exec.Command(os.Args[2], os.Args[3:]...)
	child.Stdout, child.Stderr = os.Stdout, os.Stderr
	check(child.Run())
}
