package parallel

import (
	"context"
	"log/slog"
	"time"
)

// afterFailure is the least wait after a step has failed, so that a flood of
// wake-ups does not become a flood of failures.
const afterFailure = time.Second

// Loop is background work that is done again and again. A step that fails or
// panics is logged, and the loop goes on.
type Loop struct {
	Name  string // of the work, for the log
	Log   *slog.Logger
	Every time.Duration // the wait between steps
	// Wake, if set, ends a wait early.
	Wake <-chan struct{}
	// Step does some of the work, and reports whether more is waiting.
	Step func(context.Context) (more bool, err error)
}

// Run takes steps until ctx ends. A failure that repeats is logged once.
func (l Loop) Run(ctx context.Context) {
	var lastCause string
	for ctx.Err() == nil {
		var more bool
		err := RecoverPanic(func() (err error) {
			more, err = l.Step(ctx)
			return err
		})
		cause := ""
		if err != nil {
			cause = err.Error()
		}
		if err != nil && cause != lastCause && ctx.Err() == nil {
			l.Log.WarnContext(ctx, l.Name, "cause", cause)
		}
		lastCause = cause
		if more {
			continue
		}
		due := time.After(l.Every)
		if err != nil {
			wait(ctx, time.After(min(l.Every, afterFailure)), nil)
		}
		wait(ctx, due, l.Wake)
	}
}

func wait(ctx context.Context, due <-chan time.Time, wake <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-due:
	}
}

// Whole makes a Step of work that leaves nothing waiting.
func Whole(work func(context.Context) error) func(context.Context) (bool, error) {
	return func(ctx context.Context) (bool, error) { return false, work(ctx) }
}
