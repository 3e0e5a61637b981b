package parallel

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestLoop_SurvivesAPanicAndLogsARepeatedFailureOnce(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var (
			log       bytes.Buffer
			times     []time.Duration
			began     = time.Now()
			ctx, stop = context.WithCancel(t.Context())
			wake      = make(chan struct{}, 1)
			failure   = errors.New("an outage")
		)
		steps := []func() (bool, error){
			func() (bool, error) { panic("a bug") },
			func() (bool, error) { return true, nil },
			func() (bool, error) { return false, failure },
			func() (bool, error) { wake <- struct{}{}; return false, failure },
			func() (bool, error) { wake <- struct{}{}; return false, nil },
			func() (bool, error) { stop(); return false, ctx.Err() },
		}
		Loop{Name: "work", Log: slog.New(slog.NewTextHandler(&log, nil)), Every: time.Minute, Wake: wake, Step: func(context.Context) (bool, error) {
			times = append(times, time.Since(began))
			return steps[len(times)-1]()
		}}.Run(ctx)

		woken := 2*time.Minute + afterFailure
		if want := []time.Duration{0, time.Minute, time.Minute, 2 * time.Minute, woken, woken}; !slices.Equal(times, want) {
			t.Errorf("it took steps at %v, want %v", times, want)
		}
		if text := log.String(); strings.Count(text, "msg=work") != 2 || !strings.Contains(text, "a bug") || !strings.Contains(text, "an outage") {
			t.Errorf("it logged:\n%s", text)
		}
	})
}
