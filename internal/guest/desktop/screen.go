package desktop

import (
	"context"
	"hash/maphash"
	"image"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentbox/agentbox/internal/guest/x11"
	"github.com/agentbox/agentbox/internal/wire"
	"github.com/agentbox/agentbox/internal/wire/film"
	"github.com/agentbox/agentbox/internal/wire/pngstrip"
)

// A screen is an up-to-date copy of the pixels. It copies only the rows that were drawn on,
// and compresses only the strips that changed and are asked for.
type screen struct {
	x    *x11.Conn
	seed maphash.Seed

	mu       sync.Mutex
	capture  *x11.Capture
	strips   []strip
	serial   uint64
	changed  time.Time
	filmed   uint64              // the serial of the last frame that was filmed
	encoders [4]pngstrip.Encoder // more would cost memory and save little
}

type strip struct {
	hash    uint64
	serial  uint64 // of its last change
	encoded pngstrip.Strip
}

func newScreen(ctx context.Context, x *x11.Conn) (*screen, error) {
	capture, err := x.NewCapture(ctx)
	if err != nil {
		return nil, err
	}
	s := &screen{
		x: x, seed: maphash.MakeSeed(), capture: capture, strips: make([]strip, pngstrip.Count(x.Height)),
		serial: uint64(time.Now().UnixMicro()), // above those of an earlier desktop
	}
	go func() {
		<-x.Done()
		s.mu.Lock()
		defer s.mu.Unlock()
		capture.Close()
	}()
	return s, nil
}

// withPixels brings the copy up to date, and calls f while holding the lock.
func (s *screen) withPixels(f func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Do not cancel the update: the server would not report its changes again.
	top, bottom, err := s.capture.Update(context.Background(), pngstrip.Rows)
	if err != nil {
		s.x.Close()
		return err
	}
	next := s.serial + 1
	for i := top / pngstrip.Rows; i < pngstrip.Count(bottom); i++ {
		if hash := maphash.Bytes(s.seed, s.pixels(i)); hash != s.strips[i].hash {
			s.strips[i] = strip{hash: hash, serial: next}
			s.serial, s.changed = next, time.Now()
		}
	}
	f()
	return nil
}

// The methods below may be called only from the function passed to withPixels.

func (s *screen) pixels(strip int) []byte {
	size := 4 * s.x.Width * pngstrip.Rows
	return s.capture.Pixels[strip*size : min((strip+1)*size, 4*s.x.Width*s.x.Height)]
}

func (s *screen) writeHashes(h *maphash.Hash) {
	for _, strip := range s.strips {
		maphash.WriteComparable(h, strip.hash)
	}
}

// addTo adds the picture to a film, and returns the bounds of what differs from its last frame.
func (s *screen) addTo(recorder *film.Recorder) (changed image.Rectangle) {
	isNew := func(strip strip) bool { return strip.serial > s.filmed }
	if first := slices.IndexFunc(s.strips, isNew); first >= 0 {
		end := len(s.strips)
		for !isNew(s.strips[end-1]) {
			end--
		}
		changed = recorder.Add(s.capture.Pixels, first*pngstrip.Rows, end*pngstrip.Rows)
	}
	s.filmed = s.serial
	return changed
}

// since returns the strips that changed after a serial, and their bytes.
func (s *screen) since(serial uint64) ([]wire.Strip, []byte) {
	var missing []int
	for i, strip := range s.strips {
		if strip.encoded.Data == nil {
			missing = append(missing, i)
		}
	}
	var taken atomic.Int32
	var workers sync.WaitGroup
	for w := range min(len(missing), len(s.encoders), runtime.GOMAXPROCS(0)) {
		workers.Go(func() {
			for n := int(taken.Add(1)); n <= len(missing); n = int(taken.Add(1)) {
				s.strips[missing[n-1]].encoded = s.encoders[w].Encode(s.pixels(missing[n-1]), s.x.Width)
			}
		})
	}
	workers.Wait()

	var list []wire.Strip
	var data [][]byte
	for i, strip := range s.strips {
		if strip.serial > serial {
			list = append(list, wire.Strip{Index: i, Size: len(strip.encoded.Data), Sum: strip.encoded.Sum})
			data = append(data, strip.encoded.Data)
		}
	}
	return list, slices.Concat(data...)
}

// blank reports whether all of r that is on the screen has one colour.
func (s *screen) blank(r image.Rectangle) bool {
	r = r.Intersect(image.Rect(0, 0, s.x.Width, s.x.Height))
	at := func(x, y int) [3]byte { return [3]byte(s.capture.Pixels[4*(y*s.x.Width+x):]) }
	first := at(r.Min.X, r.Min.Y)
	for y := r.Min.Y; y < r.Max.Y; y++ {
		for x := r.Min.X; x < r.Max.X; x++ {
			if at(x, y) != first {
				return false
			}
		}
	}
	return true
}
