//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const pause = 30 * time.Millisecond

// runChecks makes each kind of wait, all of which must last exactly as long as they should.
func runChecks() {
	check(os.Chdir(must(os.MkdirTemp("", "probe"))))
	runtime.LockOSThread()
	length := unix.NsecToTimespec(int64(pause))
	silent := pipe()[0]
	for _, c := range []struct {
		name string
		wait func()
	}{
		{"nanosleep", func() { check(unix.Nanosleep(&length, nil)) }},
		{"an absolute sleep", func() {
			until := unix.NsecToTimespec(time.Now().Add(pause).UnixNano())
			check(unix.ClockNanosleep(unix.CLOCK_REALTIME, unix.TIMER_ABSTIME, &until, nil))
		}},
		{"poll", func() {
			fds := []unix.PollFd{{Fd: int32(silent), Events: unix.POLLIN, Revents: unix.POLLIN}}
			expect("poll", must(unix.Ppoll(fds, new(length), nil)) == 0 && fds[0].Revents == 0)
		}},
		{"select", func() {
			var set unix.FdSet
			set.Set(silent)
			left := unix.NsecToTimeval(int64(pause))
			expect("select", must(unix.Select(silent+1, &set, nil, nil, &left)) == 0 && !set.IsSet(silent))
		}},
		{"epoll", func() {
			expect("epoll", must(unix.EpollWait(must(unix.EpollCreate1(0)), make([]unix.EpollEvent, 1), int(pause.Milliseconds()))) == 0)
		}},
		{"a futex", func() {
			_, _, errno := unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(new(uint32))), 0, 0, uintptr(unsafe.Pointer(&length)), 0, 0)
			expect("futex", errno == unix.ETIMEDOUT)
		}},
		{"a timerfd", timerfd},
		{"an alarm", func() {
			caught := make(chan os.Signal, 1)
			signal.Notify(caught, unix.SIGALRM)
			must(unix.Setitimer(unix.ItimerReal, unix.MakeItimerval(0, pause)))
			<-caught
		}},
		{"a sleep that a signal ends", interruptedSleep},
		{"a blocking read", func() {
			ends := pipe()
			time.AfterFunc(pause, func() { must(unix.Write(ends[1], []byte("x"))) })
			expect("read", must(unix.Read(ends[0], make([]byte, 8))) == 1)
		}},
		{"a write that is larger than its pipe", largeWrite},
		{"a socket's timeout", func() {
			ends := must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0))
			check(unix.SetsockoptTimeval(ends[0], unix.SOL_SOCKET, unix.SO_RCVTIMEO, new(unix.NsecToTimeval(int64(2*pause/3)))))
			start := time.Now()
			_, err := unix.Read(ends[0], make([]byte, 1))
			expect("timeout", errors.Is(err, unix.EAGAIN) && time.Since(start) >= 2*pause/3)
			time.Sleep(pause - time.Since(start))
		}},
		{"a lock on a file", func() {
			first, second := must(os.Create("lock")), must(os.Open("lock"))
			check(unix.Flock(int(first.Fd()), unix.LOCK_EX))
			time.AfterFunc(pause, func() { first.Close() })
			check(unix.Flock(int(second.Fd()), unix.LOCK_EX))
		}},
		{"a FIFO", func() {
			check(unix.Mkfifo("fifo", 0o600))
			time.AfterFunc(pause, func() { must(os.OpenFile("fifo", os.O_WRONLY, 0)) })
			must(os.Open("fifo"))
		}},
		{"a child", func() { check(exec.Command("sleep", "0.03").Run()) }},
		{"a child that is killed", func() {
			child := exec.Command("sleep", "100")
			check(child.Start())
			time.AfterFunc(pause, func() { check(child.Process.Kill()) })
			expect("kill", child.Wait() != nil)
		}},
		{"file times", fileTimes},
	} {
		start := time.Now()
		c.wait()
		// Go's own timers count in milliseconds.
		if took := time.Since(start); took < pause || took > pause+2*time.Millisecond {
			log.Fatalf("%s took %v, not %v", c.name, took, pause)
		}
		fmt.Println("ok", c.name)
	}
}

func expect(what string, holds bool) {
	if !holds {
		log.Fatalf("%s gave a wrong result", what)
	}
}

func pipe() []int {
	ends := make([]int, 2)
	check(unix.Pipe2(ends, unix.O_CLOEXEC))
	return ends
}

// timerfd lets a timer expire unread, which must be counted.
func timerfd() {
	fd, third := must(unix.TimerfdCreate(unix.CLOCK_MONOTONIC, 0)), unix.NsecToTimespec(int64(pause/3))
	check(unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Interval: third, Value: third}, nil))
	time.Sleep(5 * pause / 6)
	for _, want := range []byte{2, 1} {
		count := make([]byte, 8)
		must(unix.Read(fd, count))
		expect("timerfd", count[0] == want)
	}
	check(unix.Close(fd))
}

func interruptedSleep() {
	signal.Notify(make(chan os.Signal, 1), unix.SIGUSR1)
	tid := unix.Gettid()
	time.AfterFunc(pause, func() { check(unix.Tgkill(os.Getpid(), tid, unix.SIGUSR1)) })
	var left unix.Timespec
	err := unix.Nanosleep(&unix.Timespec{Sec: 1}, &left)
	expect("a signal", errors.Is(err, unix.EINTR) && (time.Second-pause-time.Duration(left.Nano())).Abs() < 2*time.Millisecond)
}

func largeWrite() {
	ends, sent := pipe(), bytes.Repeat([]byte("0123456789"), 30_000)
	received := make(chan []byte)
	time.AfterFunc(pause, func() { received <- must(io.ReadAll(os.NewFile(uintptr(ends[0]), ""))) })
	n := must(unix.Write(ends[1], sent))
	check(unix.Close(ends[1]))
	expect("write", n == len(sent) && bytes.Equal(<-received, sent))
}

func fileTimes() {
	changed := func(name string) time.Time { return must(os.Stat(name)).ModTime() }
	check(os.Mkdir("folder", 0o700))
	made, open := time.Now(), must(os.Create("folder/written"))
	for _, name := range []string{"c", "a", "d", "b"} {
		check(os.WriteFile("folder/"+name, nil, 0o600))
	}
	stated := time.Date(2001, 2, 3, 4, 5, 6, 0, time.UTC)
	check(os.Chtimes("folder/a", stated, stated))
	time.Sleep(pause / 2)
	written := time.Now()
	must(open.WriteString("later"))
	time.Sleep(pause / 2)
	expect("the time of a new file", changed("folder/b").Equal(made) && changed("folder").Equal(made))
	expect("the time of a write", changed("folder/written").Equal(written))
	expect("a time that was set", changed("folder/a").Equal(stated))
	expect("the order of a folder", slices.IsSorted(must(must(os.Open("folder")).Readdirnames(0))))
}
