package e2b

import (
	"bytes"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"reflect"
	"testing"

	"github.com/agentbox/agentbox/internal/fault"
)

func received(body []byte) (message object, err error) {
	c := call{w: httptest.NewRecorder(), r: httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(body))}
	c.r.Header.Set("Content-Type", streamType)
	err = c.receive(streamType, &message)
	return message, err
}

func framed(message object) []byte {
	sent := httptest.NewRecorder()
	(&stream{w: sent}).send(message)
	return sent.Body.Bytes()
}

func TestAMessageIsReadWholeOrRefused(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		message := object{"text": string(bytes.Repeat([]byte("é\x00"), r.IntN(300)))}
		body := framed(message)
		if got, err := received(body); err != nil || !reflect.DeepEqual(got, message) {
			t.Fatalf("%q became %q, %v", message, got, err)
		}
		for _, broken := range [][]byte{body[:r.IntN(len(body))], append(bytes.Clone(body), ' '), append([]byte{1}, body[1:]...)} {
			if _, err := received(broken); err == nil {
				t.Fatalf("%q was accepted", broken)
			}
		}
	}
}

func TestAMessageOverTheLimitIsRefused(t *testing.T) {
	if _, err := received(framed(object{"text": string(bytes.Repeat([]byte("a"), maxMessage))})); err == nil {
		t.Error("it was accepted")
	}
}

func FuzzReceive(f *testing.F) {
	f.Add(framed(object{"path": "/home/user"}))
	f.Add([]byte{0, 0xff, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, body []byte) {
		if _, err := received(body); err != nil && fault.Status(err) != fault.StatusInput {
			t.Errorf("%q is the server's fault: %v", body, err)
		}
	})
}
