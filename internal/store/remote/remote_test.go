package remote_test

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/offloader/offloader/internal/store/remote"
)

var errDown = errors.New("down")

func TestRetriesAreBoundedInNumberAndTime(t *testing.T) {
	for tryTime, wantTries := range map[time.Duration]int{0: 10, 30 * time.Second: 3} {
		synctest.Test(t, func(t *testing.T) {
			tries, start := 0, time.Now()
			err := remote.DefaultLimits.Retry(t.Context(), func() error {
				tries++
				time.Sleep(tryTime)
				return errDown
			})
			if took := time.Since(start); !errors.Is(err, errDown) || tries != wantTries || took < 8*time.Second {
				t.Errorf("%d tries of %v took %v: %v", tries, tryTime, took, err)
			}
		})
	}
}

func TestADeadlineKeepsTheLastCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := remote.DefaultLimits.Retry(ctx, func() error { return errDown }); !errors.Is(err, errDown) || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAReadResumesForAsLongAsItMakesProgress(t *testing.T) {
	const object = "0123456789"
	for name, c := range map[string]struct {
		bytesPerStream int64
		deletedAt      int64
		want           string
	}{
		"every stream breaks": {1, -1, "234567"},
		"no stream yields":    {0, -1, ""},
		"deleted midway":      {2, 4, "23"},
	} {
		synctest.Test(t, func(t *testing.T) {
			r, err := remote.Limits{Retries: 1}.Read(t.Context(), "url", 2, 6, func(offset, _ int64) (remote.Stream, error) {
				if offset == c.deletedAt {
					return remote.Stream{}, fs.ErrNotExist
				}
				body := strings.NewReader(object[offset:][:c.bytesPerStream])
				return remote.Stream{Body: io.NopCloser(body), Length: int64(len(object)) - offset}, nil
			})
			if err != nil {
				t.Fatal(err)
			}
			got, err := io.ReadAll(r)
			if string(got) != c.want || (err == nil) != (len(got) == 6) || errors.Is(err, fs.ErrNotExist) != (c.deletedAt > 0) || errors.Is(err, io.EOF) {
				t.Errorf("%s: read %q: %v", name, got, err)
			}
		})
	}
}
