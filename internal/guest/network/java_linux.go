package network

import (
	"bytes"
	"encoding/asn1"
	"encoding/base64"
	"os"
	"strings"

	"github.com/agentbox/agentbox/internal/guest/network/truststore"
	"github.com/agentbox/agentbox/internal/wire"
)

const javaStore = "etc/agentbox/cacerts"

// javaOptions are for JAVA_TOOL_OPTIONS. Each JDK has roots of its own, wherever
// it is unpacked, and only a variable reaches them all.
func javaOptions() string {
	host, port, _ := strings.Cut(proxyAddress, ":")
	options := "-Djavax.net.ssl.trustStore=/" + javaStore
	for _, scheme := range []string{"http", "https"} {
		options += " -D" + scheme + ".proxyHost=" + host + " -D" + scheme + ".proxyPort=" + port
	}
	return options
}

// trustInJava writes the keystore that javaOptions name.
func trustInJava(root *os.Root, bundles ...[]byte) error {
	var certificates [][]byte
	for _, bundle := range bundles {
		certificates = append(certificates, decodeCertificates(bundle)...)
	}
	return write(root, javaStore, truststore.Java(certificates))
}

// decodeCertificates returns the DER of each certificate in a bundle. It leaves out those
// that are cut short or damaged, since the JVM would refuse the whole keystore for one.
func decodeCertificates(bundle []byte) (all [][]byte) {
	for text := range wire.Certificates(bundle) {
		_, text, _ = bytes.Cut(text, []byte("CERTIFICATE-----"))
		text, _, _ = bytes.Cut(text, []byte("-----END"))
		der, err := base64.StdEncoding.AppendDecode(nil, text)
		if err != nil {
			continue
		}
		if rest, err := asn1.Unmarshal(der, new(asn1.RawValue)); err == nil && len(rest) == 0 {
			all = append(all, der)
		}
	}
	return all
}
