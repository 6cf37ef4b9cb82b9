package gitfilter

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha1" //nolint:gosec // git-crypt's choice
	"encoding/binary"
	"path"
	"strings"

	"github.com/agentbox/agentbox/internal/sys/gitrepo"
	"github.com/agentbox/agentbox/internal/wire/filtertable"
)

// A cryptKey is one of git-crypt's. The host uses it only to tell whether a working file is
// what a stored blob decrypts to. Nothing that is computed with it reaches a sandbox.
type cryptKey struct{ aes, hmac []byte }

// readCryptKey returns the key of one of git-crypt's filters, if it can be read.
func readCryptKey(repo gitrepo.Repo, filter string) (cryptKey, bool) {
	name, named := strings.CutPrefix(filter, "git-crypt-")
	if !named {
		name = "default"
	}
	gitDir, err := openFolder(repo.GitDir)
	if err != nil {
		return cryptKey{}, false
	}
	defer gitDir.Close()
	file, _, _ := gitDir.read(path.Join("git-crypt/keys", name), 1<<20)
	return parseCryptKey(file)
}

// parseCryptKey reads a key file: after its header, lists of fields that each end with the
// id 0. The first list describes the file, and the second is the newest key.
func parseCryptKey(file []byte) (key cryptKey, ok bool) {
	const aesField, hmacField = 3, 5
	rest, ok := bytes.CutPrefix(file, []byte("\x00GITCRYPTKEY\x00\x00\x00\x02"))
	for list := 0; ok && len(rest) >= 4; {
		id := binary.BigEndian.Uint32(rest)
		if rest = rest[4:]; id == 0 {
			if list++; list == 2 {
				return key, len(key.aes) == 32 && len(key.hmac) == 64
			}
			continue
		}
		if len(rest) < 4 || uint64(binary.BigEndian.Uint32(rest)) > uint64(len(rest)-4) {
			break
		}
		value := rest[4 : 4+binary.BigEndian.Uint32(rest)]
		if rest = rest[4+len(value):]; list == 1 && id == aesField {
			key.aes = value
		} else if list == 1 && id == hmacField {
			key.hmac = value
		}
	}
	return cryptKey{}, false
}

// encrypt returns the blob that git-crypt stores for content, which is always the same one.
func (k cryptKey) encrypt(content []byte) []byte {
	const nonceSize = 12
	mac := hmac.New(sha1.New, k.hmac)
	mac.Write(content)
	counter := make([]byte, aes.BlockSize)
	copy(counter, mac.Sum(nil)[:nonceSize])
	blob := append(append([]byte(filtertable.CryptHeader), counter[:nonceSize]...), content...)
	block, _ := aes.NewCipher(k.aes) // parseCryptKey has checked the size
	body := blob[len(blob)-len(content):]
	cipher.NewCTR(block, counter).XORKeyStream(body, body)
	return blob
}
