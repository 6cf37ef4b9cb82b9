package wire

import (
	"bufio"
	"io"
	"slices"
)

// SendData writes what produce writes as a byte stream. The stream is ended only if produce
// succeeds, so the reader never mistakes a part of the data for all of it.
func (c *Call) SendData(produce func(io.Writer) error) error {
	buffered := bufio.NewWriterSize(c.Writer(), chunkSize)
	if err := produce(buffered); err != nil {
		return err
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	return c.Writer().Close()
}

// Upload sends content as a byte stream and waits for the empty reply. If the
// other end gives up half way, it returns that end's reason.
func (c *Call) Upload(content io.Reader) error {
	source := &watchedReader{Reader: content}
	_ = c.SendData(func(w io.Writer) error {
		_, err := io.Copy(w, source)
		return err
	})
	if source.err != nil {
		return source.err
	}
	return c.Receive(nil)
}

// A watchedReader remembers that it failed.
type watchedReader struct {
	io.Reader
	err error
}

func (r *watchedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != io.EOF {
		r.err = err
	}
	return n, err
}

// Writer returns an unbuffered writer of a byte stream, which Close ends. The
// call stays open.
func (c *Call) Writer() io.WriteCloser { return dataWriter{c} }

// Reader returns a reader of the byte stream that comes next. It returns io.EOF
// only at the stream's proper end, after which the call can be read again.
func (c *Call) Reader() io.Reader { return &dataReader{call: c} }

type dataWriter struct{ call *Call }

func (w dataWriter) Write(p []byte) (n int, err error) {
	for chunk := range slices.Chunk(p, chunkSize) {
		if err := w.call.WriteFrame(Data, chunk); err != nil {
			return n, err
		}
		n += len(chunk)
	}
	return n, nil
}

func (w dataWriter) Close() error { return w.call.WriteFrame(Data, nil) }

type dataReader struct {
	call   *Call
	unread []byte
	err    error
}

func (r *dataReader) fill() {
	if len(r.unread) > 0 || r.err != nil {
		return
	}
	switch kind, payload, err := r.call.ReadFrame(); {
	case err != nil:
		r.err = err
	case kind != Data:
		r.err = unexpected(kind)
	case len(payload) == 0:
		r.err = io.EOF
	default:
		r.unread = payload
	}
}

func (r *dataReader) Read(p []byte) (int, error) {
	r.fill()
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, r.err
}

// WriteTo saves io.Copy from allocating a buffer.
func (r *dataReader) WriteTo(w io.Writer) (total int64, err error) {
	for r.fill(); r.err == nil; r.fill() {
		n, err := w.Write(r.unread)
		total, r.unread = total+int64(n), r.unread[n:]
		if err != nil {
			return total, err
		}
	}
	if r.err == io.EOF { //nolint:errorlint // set by fill, unwrapped
		return total, nil
	}
	return total, r.err
}
