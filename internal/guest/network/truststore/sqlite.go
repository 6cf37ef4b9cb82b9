package truststore

import (
	"encoding/binary"
	"errors"
)

const (
	pageSize   = 4096
	fileHeader = 100
)

// database returns an SQLite file with one table, whose rows must fit in one page.
// A value is an int8, a string or a []byte, which is NULL if it is nil.
func database(table, create string, rows [][]any) ([]byte, error) {
	file := make([]byte, 2*pageSize)
	copy(file, "SQLite format 3\x00")
	binary.BigEndian.PutUint16(file[16:], pageSize)
	copy(file[18:], []byte{1, 1, 0, 64, 32, 32}) // no write-ahead log, no reserved bytes, and three constants
	const pageCount, schemaFormat, encoding, utf8 = 28, 44, 56, 1
	binary.BigEndian.PutUint32(file[pageCount:], 2)
	binary.BigEndian.PutUint32(file[schemaFormat:], 4)
	binary.BigEndian.PutUint32(file[encoding:], utf8)
	schema := [][]any{{"table", table, table, int8(2), create}} // the table is on page 2
	if !fillPage(file[:pageSize], fileHeader, schema) || !fillPage(file[pageSize:], 0, rows) {
		return nil, errors.New("the CA's certificate is too large")
	}
	return file, nil
}

// fillPage makes page a table's only leaf, with its header at start. It reports whether the rows fit.
func fillPage(page []byte, start int, rows [][]any) bool {
	const tableLeaf, headerSize, maxRecord = 13, 8, pageSize - 35
	pointers, end := page[start+headerSize:], len(page)
	for i, row := range rows {
		r := record(row)
		cell := append(appendVarint(appendVarint(nil, len(r)), i+1), r...)
		if end -= len(cell); len(r) > maxRecord || end < start+headerSize+2*len(rows) {
			return false
		}
		copy(page[end:], cell)
		binary.BigEndian.PutUint16(pointers[2*i:], uint16(end))
	}
	page[start] = tableLeaf
	binary.BigEndian.PutUint16(page[start+3:], uint16(len(rows)))
	binary.BigEndian.PutUint16(page[start+5:], uint16(end))
	return true
}

// record encodes a row of fewer than 64 values, so that its header's length takes one byte.
func record(row []any) []byte {
	header, body := []byte{0}, []byte(nil)
	for _, value := range row {
		kind := 0
		switch v := value.(type) {
		case int8:
			kind, body = 1, append(body, byte(v))
		case string:
			kind, body = 13+2*len(v), append(body, v...)
		case []byte:
			if v != nil {
				kind, body = 12+2*len(v), append(body, v...)
			}
		}
		header = appendVarint(header, kind)
	}
	header[0] = byte(len(header))
	return append(header, body...)
}

// appendVarint appends a number that is below 16,384, as all that fit in a page are.
func appendVarint(b []byte, n int) []byte {
	if n >= 0x80 {
		b = append(b, 0x80|byte(n>>7))
	}
	return append(b, byte(n)&0x7f)
}
