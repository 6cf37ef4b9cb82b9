package unixsock

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	maxMessage = 4 << 20
	batch      = 200 // the kernel passes at most 253 files at a time
)

// Send passes a JSON message and open files. It writes the message's length and the
// number of files, the message, and then one byte for each batch of files.
func Send(conn *net.UnixConn, message any, files []*os.File) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	header := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(len(body))), uint32(len(files)))
	if _, err := conn.Write(append(header, body...)); err != nil {
		return err
	}
	for some := range slices.Chunk(files, batch) {
		var fds []int
		for _, f := range some {
			fds = append(fds, int(f.Fd()))
		}
		if _, _, err := conn.WriteMsgUnix([]byte{0}, unix.UnixRights(fds...), nil); err != nil {
			return err
		}
	}
	return nil
}

// Receive reads what Send wrote and no further, and refuses more than maxFiles files.
func Receive(conn *net.UnixConn, message any, maxFiles int) (files []*os.File, err error) {
	var header [8]byte
	if _, err := io.ReadFull(conn, header[:]); err != nil {
		return nil, err
	}
	size, count := int64(binary.BigEndian.Uint32(header[:])), int(binary.BigEndian.Uint32(header[4:]))
	if size > maxMessage || count > maxFiles {
		return nil, fmt.Errorf("a message of %d bytes and %d files is over the limit", size, count)
	}
	body, err := io.ReadAll(io.LimitReader(conn, size))
	if err == nil {
		err = json.Unmarshal(body, message)
	}
	for err == nil && len(files) < count {
		var some []*os.File
		some, err = receiveFiles(conn, min(batch, count-len(files)))
		files = append(files, some...)
	}
	if err != nil {
		Close(files)
		return nil, err
	}
	return files, nil
}

func receiveFiles(conn *net.UnixConn, count int) (files []*os.File, err error) {
	control := make([]byte, unix.CmsgSpace(4*count))
	_, n, _, _, err := conn.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	messages, _ := unix.ParseSocketControlMessage(control[:n])
	for _, message := range messages {
		fds, _ := unix.ParseUnixRights(&message)
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "passed"))
		}
	}
	if len(files) != count {
		return files, errors.New("the files that were announced did not arrive")
	}
	return files, nil
}

// Close closes all of files.
func Close(files []*os.File) {
	for _, f := range files {
		f.Close()
	}
}
