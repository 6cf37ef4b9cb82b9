package protocol

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"

	"github.com/agentbox/agentbox/internal/mesh"
)

// A frame is a kind, a length in four bytes, and that much JSON.
const (
	kindMessage = 'M'
	kindRefusal = 'E'
	headerSize  = 5
	maxRefusal  = 64 << 10
)

// Send writes one message.
func Send(w io.Writer, message any) error { return write(w, kindMessage, message) }

// Refuse writes err instead of a message. An error that is not a refusal is sent as
// mesh.Interrupted, the code that promises nothing about whether the call ran.
func Refuse(w io.Writer, err error) {
	_ = write(w, kindRefusal, mesh.AsError(err, mesh.Interrupted)) // if this fails, the other end has gone
}

func write(w io.Writer, kind byte, v any) error {
	frame := bytes.NewBuffer(make([]byte, headerSize, 512))
	encoder := json.NewEncoder(frame)
	encoder.SetEscapeHTML(false) // escaping could push a payload over its limit
	if err := encoder.Encode(v); err != nil {
		return err
	}
	b := frame.Bytes()
	b[0] = kind
	binary.BigEndian.PutUint32(b[1:], uint32(len(b)-headerSize))
	_, err := w.Write(b)
	return err
}

// Receive reads one message of at most limit bytes, and nothing beyond it. A
// refusal comes back as a *mesh.Error.
func Receive(r io.Reader, limit int, message any) error {
	size, _, err := Peek(r, limit)
	if err != nil {
		return err
	}
	return decode(r, size, message)
}

// Peek reads only a message's header, and returns it with the size of the body, so that a
// relay can pass the message on. It returns a refusal as Receive does.
func Peek(r io.Reader, limit int) (size int64, header []byte, err error) {
	header = make([]byte, headerSize)
	if _, err := io.ReadFull(r, header); err != nil {
		return 0, nil, explain(err)
	}
	switch size = int64(binary.BigEndian.Uint32(header[1:])); {
	case header[0] == kindRefusal && size <= maxRefusal:
		refusal := new(mesh.Error)
		if err := decode(r, size, refusal); err != nil {
			return 0, nil, err
		}
		return 0, nil, refusal
	case header[0] != kindMessage:
		return 0, nil, mesh.Errorf(mesh.Invalid, "malformed frame")
	case size > int64(limit):
		return 0, nil, mesh.Errorf(mesh.Invalid, "a message of %d bytes is over the limit of %d", size, limit)
	}
	return size, header, nil
}

func decode(r io.Reader, size int64, into any) error {
	// Allocate as the bytes arrive, since the claimed size is not trusted.
	body, err := io.ReadAll(io.LimitReader(r, size))
	if err != nil {
		return explain(err)
	}
	if int64(len(body)) < size {
		return fmt.Errorf("read message: %w", io.ErrUnexpectedEOF)
	}
	if err := json.Unmarshal(body, into); err != nil {
		return mesh.Errorf(mesh.Invalid, "malformed message: %v", err)
	}
	return nil
}
