package wire

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// dial returns a session whose other end serves handlers.
func dial(t testing.TB, handlers Handlers) *Session {
	near, far := net.Pipe()
	client, server, served := Client(near), Server(far), make(chan struct{})
	go func() { server.Serve(handlers); close(served) }()
	t.Cleanup(func() { client.Close(); server.Close(); <-served })
	return client
}

// eachWay runs test on a session, and again on one that is forwarded to it.
func eachWay(t *testing.T, handlers Handlers, test func(*testing.T, *Session)) {
	t.Run("direct", func(t *testing.T) { test(t, dial(t, handlers)) })
	t.Run("forwarded", func(t *testing.T) { test(t, dial(t, Handlers{"": dial(t, handlers).Forward})) })
}

func TestAnErrorKeepsItsCauseAndCannotSteerATerminal(t *testing.T) {
	fail := Unary(func(context.Context, struct{}) (any, error) { return nil, fmt.Errorf("\x1b[2J: %w", fs.ErrNotExist) })
	eachWay(t, Handlers{"fail": fail}, func(t *testing.T, s *Session) {
		if err := s.Do(t.Context(), "fail", nil, nil); !errors.Is(err, fs.ErrNotExist) || strings.Contains(err.Error(), "\x1b") {
			t.Errorf("got %q", err)
		}
		if err := s.Do(t.Context(), "other", nil, nil); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("an unknown operation gave %v", err)
		}
	})
}

func TestCancellingACallEndsItsHandler(t *testing.T) {
	started, ended := make(chan struct{}), make(chan struct{})
	wait := Unary(func(ctx context.Context, _ struct{}) (any, error) {
		started <- struct{}{}
		<-ctx.Done()
		ended <- struct{}{}
		return nil, ctx.Err()
	})
	eachWay(t, Handlers{"wait": wait}, func(t *testing.T, s *Session) {
		ctx, cancel := context.WithCancel(t.Context())
		go func() { <-started; cancel() }()
		if err := s.Do(ctx, "wait", nil, nil); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
		<-ended
	})
}

func TestAnUploadArrivesWholeOrFails(t *testing.T) {
	received := make(chan error, 1)
	content := bytes.Repeat([]byte("0123456789"), 200_000)
	handlers := Handlers{
		"store": func(_ context.Context, c *Call) error {
			_ = c.Receive(nil)
			got, err := io.ReadAll(c.Reader())
			if err == nil && !bytes.Equal(got, content) {
				t.Error("a part was taken for the whole")
			}
			received <- err
			return c.Send(nil)
		},
		"refuse": func(context.Context, *Call) error { return ErrReadOnly },
	}
	eachWay(t, handlers, func(t *testing.T, s *Session) {
		upload := func(op Op, r io.Reader) error {
			c, err := s.Open(t.Context(), op, nil)
			if err != nil {
				return err
			}
			defer c.Close()
			return c.Upload(r)
		}
		if err := errors.Join(upload("store", bytes.NewReader(content)), <-received); err != nil {
			t.Error(err)
		}
		broken := io.MultiReader(bytes.NewReader(content[:1e6]), iotest.ErrReader(fs.ErrClosed))
		if err := upload("store", broken); !errors.Is(err, fs.ErrClosed) || <-received == nil {
			t.Errorf("a source that broke gave %v", err)
		}
		if err := upload("refuse", bytes.NewReader(content)); !errors.Is(err, ErrReadOnly) {
			t.Errorf("a refusal gave %v", err)
		}
	})
}

// answerWith returns the error of reading a reply, when the other end sends these raw bytes.
func answerWith(t testing.TB, raw []byte) error {
	s := dial(t, Handlers{"": func(_ context.Context, c *Call) error {
		_ = c.Receive(nil)
		return c.write(raw)
	}})
	var reply any
	return s.Do(context.Background(), "ask", nil, &reply)
}

func TestAFrameOverTheLimitIsRefusedOnItsHeader(t *testing.T) {
	largest := appendFrame(nil, kindMessage, append(bytes.Repeat([]byte(" "), MaxFrame-1), '1'))
	if err := answerWith(t, largest); err != nil {
		t.Error(err)
	}
	if err := answerWith(t, appendHeader(nil, kindMessage, MaxFrame+1)); err == nil || !strings.Contains(err.Error(), "over the limit") {
		t.Errorf("got %v", err)
	}
}

func FuzzReply(f *testing.F) {
	f.Add(appendFrame(nil, kindMessage, []byte(`{"id":1}`)))
	f.Add(appendFrame(nil, kindError, []byte(`{"code":"outside","message":"\u001b"}`)))
	f.Add([]byte{byte(Data), 0xff})
	f.Fuzz(func(t *testing.T, raw []byte) {
		if err := answerWith(t, raw); err != nil && strings.ContainsAny(err.Error(), "\x1b\r\a") {
			t.Errorf("the error %q can steer a terminal", err)
		}
	})
}

func TestAnyBytesSurviveInACommand(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	text := func() string {
		return strings.Repeat([]string{"", "é", "\x00", "\xe9", "<", "\u2028"}[r.IntN(6)], r.IntN(3)) + string([]byte{byte(r.Uint32())})
	}
	for range 500 {
		sent, got := Command{Args: []string{text(), text()}, Env: []string{text()}, Dir: text()}, Command{}
		data, _ := json.Marshal(sent)
		if err := json.Unmarshal(data, &got); err != nil || !reflect.DeepEqual(got, sent) {
			t.Fatalf("sent %#v, got %#v, %v", sent, got, err)
		}
	}
}
