// Package truststore writes certificates in the formats of the programs that read
// no PEM bundle: the JVM, and those that use NSS. It touches no file.
package truststore

import (
	"crypto/sha1"
	"encoding/binary"
	"strconv"
)

// Java returns a keystore, in the JKS format that every JDK reads, that trusts
// certificates. They are in DER. Its password is that of a JDK's own, "changeit".
func Java(certificates [][]byte) []byte {
	const magic, version, trustedEntry = 0xfeedfeed, 2, 2
	size := 12 + sha1.Size
	for _, der := range certificates {
		size += len(der) + 32
	}
	store := make([]byte, 0, size)
	number := func(n uint32) { store = binary.BigEndian.AppendUint32(store, n) }
	text := func(s string) { store = append(binary.BigEndian.AppendUint16(store, uint16(len(s))), s...) }
	number(magic)
	number(version)
	number(uint32(len(certificates)))
	for i, der := range certificates {
		number(trustedEntry)
		text(strconv.Itoa(i))
		store = binary.BigEndian.AppendUint64(store, 0) // when it was added
		text("X.509")
		number(uint32(len(der)))
		store = append(store, der...)
	}
	// The format ends with a digest of the password in UTF-16, a fixed phrase, and all of the above.
	digest := sha1.New()
	digest.Write([]byte("\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00tMighty Aphrodite"))
	digest.Write(store)
	return digest.Sum(store)
}
