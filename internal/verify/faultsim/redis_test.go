package faultsim

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"stripe-provider/internal/testkit/redistest"
)

var (
	redisFault = eventGroup("Faults in calls to Redis")

	commandLost       = redisFault("request lost")
	commandDelayed    = redisFault("request arrives after its sender gave up")
	commandRepeated   = redisFault("reply lost, and the client repeats the request")
	replyLost         = redisFault("reply lost")
	pausedBeforeRedis = redisFault("worker paused past its lease, before the call")
	pausedAfterRedis  = redisFault("worker paused past its lease, after the call")
	killedBeforeRedis = redisFault("replica killed before the call")
	killedAfterRedis  = redisFault("replica killed after the call")

	// A kill also ends every other call on its replica, so it is drawn less often.
	redisFaults = append(slices.Repeat([]event{
		commandLost, commandDelayed, commandRepeated, replyLost, pausedBeforeRedis, pausedAfterRedis,
	}, 2), killedBeforeRedis, killedAfterRedis)

	errNoReply = errors.New("no reply from Redis")
)

// store is a real Redis for one bubble at a time. go-redis's timers, channels
// and socket deadlines cannot be shared with a bubble, so commands are handed to
// a goroutine outside it. The bubble's clock stands still meanwhile.
type store struct {
	client *redis.Client

	mu   sync.Mutex // one job at a time
	jobs chan func() error
	done chan error
}

func newStore(t *testing.T) *store {
	// A real timeout on a busy machine would be a fault that no seed replays.
	server := redistest.StartReal(t, "enable-debug-command local") // to restart it in place
	client := redis.NewClient(&redis.Options{Addr: server.Addr, ReadTimeout: time.Minute, MaxRetries: -1})
	s := &store{client: client, jobs: make(chan func() error), done: make(chan error)}
	client.AddHook(s)
	go func() {
		for job := range s.jobs {
			s.done <- job()
		}
	}()
	t.Cleanup(func() { close(s.jobs); _ = client.Close() })
	return s
}

// reset also forgets the scripts, since loading one takes a call of its own.
func (s *store) reset(t *testing.T) {
	if err := errors.Join(s.client.FlushAll(t.Context()).Err(), s.client.ScriptFlush(t.Context()).Err()); err != nil {
		t.Fatal(err)
	}
}

func (s *store) outside(job func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.jobs <- job
	return <-s.done
}

// admin runs commands from inside a bubble, with no faults and in no time.
func (s *store) admin(commands ...[]any) error {
	return s.outside(func() (err error) {
		for _, args := range commands {
			err = errors.Join(err, s.client.Do(context.Background(), args...).Err())
		}
		return err
	})
}

func (s *store) DialHook(next redis.DialHook) redis.DialHook { return next }

func (s *store) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		c, inBubble := ctx.Value(callContextKey{}).(*call)
		if !inBubble {
			return next(ctx, cmd)
		}
		return c.world.callRedis(ctx, c, cmd.Name(), func(awaited bool) error {
			sent := cmd
			if !awaited {
				sent = redis.NewCmd(context.Background(), cmd.Args()...) // cmd is its caller's again
			}
			setClock(sent)
			return s.outside(func() error { return next(context.Background(), sent) })
		})
	}
}

func (s *store) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		c, inBubble := ctx.Value(callContextKey{}).(*call)
		if !inBubble {
			return next(ctx, cmds)
		}
		return c.world.callRedis(ctx, c, "pipeline", func(awaited bool) error {
			if !awaited {
				return nil // the ledger's pipelines only read
			}
			return s.outside(func() error { return next(context.Background(), cmds) })
		})
	}
}

// setClock gives a script the time at which it runs, as Redis's TIME would.
// The ledger wrote there the time at which it was sent.
func setClock(cmd redis.Cmder) {
	if args := cmd.Args(); cmd.Name() == "eval" || cmd.Name() == "evalsha" {
		args[3+args[2].(int)] = strconv.FormatInt(time.Now().UnixMilli(), 10)
	}
}

// callRedis is the way to Redis and back. run is the arrival of the request.
func (w *world) callRedis(ctx context.Context, c *call, command string, run func(awaited bool) error) (err error) {
	defer func() {
		if errors.Is(err, errNoReply) {
			w.locked(func() { c.cutOff = true })
		}
	}()
	if c.replica.dead() || ctx.Err() != nil {
		return errNoReply
	}
	d := w.random(c.name, command)
	arrive := func(awaited bool) error {
		time.Sleep(d.between(200*time.Microsecond, 5*time.Millisecond))
		if w.redisDown() {
			return errNoReply
		}
		c.acted()
		err := run(awaited)
		if err != nil && !errors.Is(err, redis.Nil) && !redis.HasErrorPrefix(err, "NOSCRIPT") {
			w.violate(c.name, redisError, "%v", err)
		}
		return err
	}

	switch w.chooseFault(c, d, w.mixes.redis) {
	case commandLost:
		return noReply(ctx, d)
	case commandDelayed:
		err = noReply(ctx, d)
		w.at(w.age()+d.between(10*time.Millisecond, 3*time.Minute), func() { _ = arrive(false) })
		return err
	case commandRepeated:
		_ = arrive(false)
		time.Sleep(d.between(10*time.Millisecond, time.Second))
		err = arrive(true)
	case replyLost:
		_ = arrive(false)
		return noReply(ctx, d)
	case pausedBeforeRedis:
		w.pause(d) // after the client's last check of the deadline
		// Its lease is gone, so a successor can have made its write stale.
		w.locked(func() { c.cutOff = true })
		err = arrive(true)
	case pausedAfterRedis:
		err = arrive(true)
		w.pause(d)
	case killedBeforeRedis:
		w.kill(c.replica, d)
	case killedAfterRedis:
		_ = arrive(false)
		w.kill(c.replica, d)
	default:
		err = arrive(true)
	}
	if c.replica.dead() {
		return errNoReply
	}
	return err
}

// noReply fails as a reset does, soon, or as a timeout does, at the deadline.
func noReply(ctx context.Context, d random) error {
	select {
	case <-ctx.Done():
	case <-time.After(d.between(time.Millisecond, 10*time.Second)):
	}
	return errNoReply
}
