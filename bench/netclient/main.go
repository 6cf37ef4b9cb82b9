// Netclient is the benchmark's network client, run on the host and in a sandbox.
//
//	netclient JOB COUNT HOST:PORT [PROXY]
//
// A connection starts with a byte that tells the server what to do: echo it, send
// without end, or discard all and then close.
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"slices"
	"strconv"
	"time"
)

func main() {
	count, err := strconv.Atoi(os.Args[2])
	check(err)
	began, block := time.Now(), make([]byte, 1<<20)
	switch os.Args[1] {
	case "connect": // prints the median time to a new connection's first answer
		times := make([]time.Duration, count)
		for i := range times {
			began := time.Now()
			c := open('e')
			read(c, block[:1])
			times[i] = time.Since(began)
			c.Close()
		}
		slices.Sort(times)
		fmt.Println(times[count/2])
		return
	case "hold":
		all := make([]*net.TCPConn, count)
		for i := range all {
			all[i] = open('e')
			read(all[i], block[:1])
		}
		for _, c := range all {
			write(c, block[:1])
			read(c, block[:1])
		}
	case "download":
		c := open('s')
		for range count {
			read(c, block)
		}
	case "upload":
		c := open('d')
		for range count {
			write(c, block)
		}
		check(c.CloseWrite())
		_, err := io.ReadAll(c)
		check(err)
	case "stall": // starts endless downloads and never reads them
		for range count {
			defer open('s').Close()
		}
		fmt.Println("stalled")
		time.Sleep(time.Hour)
	}
	fmt.Println(time.Since(began))
}

func open(job byte) *net.TCPConn {
	c, err := net.Dial("tcp4", os.Args[len(os.Args)-1])
	check(err)
	if len(os.Args) > 4 {
		write(c, []byte("CONNECT "+os.Args[3]+" HTTP/1.1\r\n\r\n"))
		read(c, make([]byte, len("HTTP/1.1 200 Connection established\r\n\r\n")))
	}
	write(c, []byte{job})
	return c.(*net.TCPConn)
}

func read(c net.Conn, p []byte) {
	_, err := io.ReadFull(c, p)
	check(err)
}

func write(c net.Conn, p []byte) {
	_, err := c.Write(p)
	check(err)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
