//go:build linux

// Probe is a static program for the virtual clock's tests. Its argument says what it does.
package main

import (
	"crypto/rand"
	"fmt"
	"log"
	mathrand "math/rand/v2"
	"net"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

func main() {
	log.SetFlags(0)
	switch os.Args[1] {
	case "checks":
		runChecks()
	case "chance":
		if len(os.Args) > 2 {
			holdThread()
		}
		showChance()
	case "starve":
		starve()
	case "trace":
		child := exec.Command("true")
		child.SysProcAttr = &syscall.SysProcAttr{Ptrace: true}
		check(child.Start())
	case "race":
		race()
	case "spin-on-clock":
		for start := time.Now(); time.Since(start) < 200*time.Millisecond; {
			continue
		}
	case "spin-on-flag":
		spinOnFlag()
	case "hang":
		for n := uint64(1); n != 0; n++ {
			continue
		}
	}
}

// showChance prints everything that would differ between two runs in real time.
func showChance() {
	device := make([]byte, 8)
	_ = must(must(os.Open("/dev/urandom")).Read(device))
	fmt.Println("getrandom", rand.Text())
	fmt.Printf("device %x\n", device)
	fmt.Println("runtime", mathrand.Uint64())
	fmt.Print("uuid ", string(must(os.ReadFile("/proc/sys/kernel/random/uuid"))))
	fmt.Println("cycles", cycles())
	fmt.Println("date", time.Now().Format(time.RFC3339Nano))
	fmt.Println("pid", os.Getpid())
	fmt.Println("address", unsafe.Pointer(&must(unix.Mmap(-1, 0, 1, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANON))[0]))
	fmt.Println("port", must(net.Listen("tcp", "127.0.0.1:0")).Addr())
	fmt.Println("processors", runtime.NumCPU())
	fmt.Println("hardware-random", hasHardwareRandom())
}

// race prints the order in which threads that start together get to a counter.
func race() {
	var order []int
	var mu sync.Mutex
	var threads sync.WaitGroup
	runtime.GOMAXPROCS(8)
	for i := range 8 {
		threads.Go(func() {
			runtime.LockOSThread()
			for range 50 {
				time.Sleep(time.Millisecond)
				mu.Lock()
				order = append(order, i)
				mu.Unlock()
			}
		})
	}
	threads.Wait()
	fmt.Println(order)
}

// holdThread gives the first thread to an idle goroutine.
func holdThread() {
	held := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		close(held)
		select {}
	}()
	<-held
}

// starve takes an unfair mutex from a thread that lets go of it only for a moment.
func starve() {
	const wait, wake = 128, 129
	var word atomic.Uint32
	lock := func() {
		for word.Swap(2) != 0 {
			_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&word)), wait, 2, 0, 0, 0)
		}
	}
	runtime.GOMAXPROCS(4)
	go func() {
		for {
			lock()
			time.Sleep(10 * time.Millisecond)
			word.Store(0)
			_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&word)), wake, 1)
		}
	}()
	time.Sleep(time.Millisecond)
	lock()
}

func spinOnFlag() {
	var flag atomic.Bool
	runtime.GOMAXPROCS(2)
	time.AfterFunc(5*time.Millisecond, func() { flag.Store(true) })
	for !flag.Load() {
		continue
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
