package backoff

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func expectDelay(t *testing.T, got, want time.Duration) {
	t.Helper()
	if got < want || got > want+want/10 {
		t.Errorf("the delay is %s, want %s and up to a tenth more", got, want)
	}
}

func TestDelayDoublesUpToTheLimitUntilReset(t *testing.T) {
	b := New(time.Second, 5*time.Second)
	for _, seconds := range []time.Duration{1, 2, 4, 5, 5} {
		expectDelay(t, b.Next(), seconds*time.Second)
	}
	b.Reset()
	expectDelay(t, b.Next(), time.Second)
	expectDelay(t, New(0, 0).Next(), 0)
}

func TestThingsThatFailedTogetherDoNotRetryTogether(t *testing.T) {
	if a, b, c := New(time.Hour, time.Hour).Next(), New(time.Hour, time.Hour).Next(), New(time.Hour, time.Hour).Next(); a == b && b == c {
		t.Errorf("all three wait %s", a)
	}
}

func TestSleepLastsTheDelayOrUntilTheContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cause := errors.New("shutting down")
		ctx, cancel := context.WithTimeoutCause(t.Context(), 90*time.Second, cause)
		defer cancel()
		b, start := New(time.Minute, time.Hour), time.Now()
		if err := b.Sleep(ctx); err != nil {
			t.Fatal(err)
		}
		expectDelay(t, time.Since(start), time.Minute)
		if err := b.Sleep(ctx); !errors.Is(err, cause) || time.Since(start) != 90*time.Second {
			t.Errorf("got %v after %s", err, time.Since(start))
		}
	})
}
