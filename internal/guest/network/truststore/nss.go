package truststore

import (
	"crypto/sha1"
	"encoding/asn1"
	"encoding/binary"
	"fmt"
	"strings"
)

// NSS returns a cert9.db that trusts one authority, given in DER, to sign servers' certificates.
func NSS(der []byte) ([]byte, error) {
	var certificate struct {
		Signed struct {
			Version                                      int `asn1:"optional,explicit,tag:0"`
			Serial, Algorithm, Issuer, Validity, Subject asn1.RawValue
		}
	}
	if _, err := asn1.Unmarshal(der, &certificate); err != nil {
		return nil, fmt.Errorf("read the CA's certificate: %w", err)
	}
	var (
		signed, digest = certificate.Signed, sha1.Sum(der)
		serial, issuer = signed.Serial.FullBytes, signed.Issuer.FullBytes
		yes, no, label = []byte{1}, []byte{0}, []byte("agentbox")
		number         = func(n uint32) []byte { return binary.BigEndian.AppendUint32(nil, n) }
	)
	const classCertificate, classTrust, x509, trustedAuthority, untrusted = 1, 0xce534353, 0, 0xce534352, 0xce534353
	// The table has a column for each attribute of PKCS #11, and here two rows: the certificate, and the trust in it.
	columns := []string{"id"}
	rows := [][]any{{int8(1)}, {int8(2)}}
	for _, a := range []struct {
		attribute          uint32
		certificate, trust []byte
	}{
		{0x0, number(classCertificate), number(classTrust)}, // CKA_CLASS
		{0x1, yes, yes},                             // CKA_TOKEN
		{0x2, no, no},                               // CKA_PRIVATE
		{0x3, label, label},                         // CKA_LABEL
		{0x11, der, nil},                            // CKA_VALUE
		{0x80, number(x509), nil},                   // CKA_CERTIFICATE_TYPE
		{0x81, issuer, issuer},                      // CKA_ISSUER
		{0x82, serial, serial},                      // CKA_SERIAL_NUMBER
		{0x101, signed.Subject.FullBytes, nil},      // CKA_SUBJECT
		{0x102, digest[:], nil},                     // CKA_ID
		{0xce534352, nil, nil},                      // CKA_NSS_EMAIL
		{0xce536358, nil, number(trustedAuthority)}, // CKA_TRUST_SERVER_AUTH
		{0xce536359, nil, number(untrusted)},        // CKA_TRUST_CLIENT_AUTH
		{0xce53635a, nil, number(untrusted)},        // CKA_TRUST_CODE_SIGNING
		{0xce53635b, nil, number(untrusted)},        // CKA_TRUST_EMAIL_PROTECTION
		{0xce536360, nil, no},                       // CKA_TRUST_STEP_UP_APPROVED
		{0xce5363b4, nil, digest[:]},                // CKA_CERT_SHA1_HASH
	} {
		columns = append(columns, fmt.Sprintf("a%x", a.attribute))
		rows[0], rows[1] = append(rows[0], a.certificate), append(rows[1], a.trust)
	}
	return database("nssPublic", "CREATE TABLE nssPublic ("+strings.Join(columns, ", ")+")", rows)
}
