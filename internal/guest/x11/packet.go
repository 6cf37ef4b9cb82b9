package x11

import "encoding/binary"

// A packet is a message from the server. Reading beyond its end gives zeros.
type packet []byte

func (p packet) u8(at int) byte {
	if at >= len(p) {
		return 0
	}
	return p[at]
}

func (p packet) u16(at int) int    { return int(p.u8(at)) | int(p.u8(at+1))<<8 }
func (p packet) i16(at int) int    { return int(int16(p.u16(at))) }
func (p packet) u32(at int) uint32 { return uint32(p.u16(at)) | uint32(p.u16(at+2))<<16 }

func (p packet) from(at int) packet { return p[min(at, len(p)):] }

// A Batch is a list of requests that are sent together. It must hold fewer than 65,536.
type Batch struct {
	conn  *Conn
	data  []byte
	count uint16
}

// Batch returns an empty batch.
func (c *Conn) Batch() *Batch { return &Batch{conn: c} }

// Empty reports whether there is nothing to send.
func (b *Batch) Empty() bool { return b.count == 0 }

// add appends a request. Its fields are integers of a fixed size, or slices or
// arrays of them.
func (b *Batch) add(major, minor byte, fields ...any) *Batch {
	start := len(b.data)
	b.data = append(b.data, major, minor, 0, 0)
	for _, field := range fields {
		var err error
		if b.data, err = binary.Append(b.data, binary.LittleEndian, field); err != nil {
			panic(err) // a field of another type
		}
	}
	b.data = append(b.data, make([]byte, -len(b.data)&3)...)
	binary.LittleEndian.PutUint16(b.data[start+2:], uint16((len(b.data)-start)/4))
	b.count++
	return b
}

// pad is a field of n unused bytes.
func pad(n int) []byte { return make([]byte, n) }
