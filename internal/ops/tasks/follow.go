package tasks

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"

	"stripe-provider/idem"
	"stripe-provider/internal/alert"
	"stripe-provider/internal/parallel"
	"stripe-provider/internal/watcher"
)

const (
	// Each job of a turn starts no new work after jobBudget, and a turn ends before its lease.
	jobBudget, turnBudget, leaseTerm = 3 * time.Second, 40 * time.Second, 45 * time.Second
	// readBudget is how long one subject may take to read from Stripe.
	readBudget = 10 * time.Second
	// checksAtOnce leaves most of the background calls to the watcher.
	checksAtOnce = 4
	pageSize     = 200
)

// progress is how far each source has been followed. It is lost with the tasks, and
// following then starts again from the ledger's first record.
type progress struct {
	Began time.Time `json:"began"`
	// Ledger is the time reached in each list of settled records, and LedgerAt when
	// all were last read to their end.
	Ledger   map[idem.State]time.Time `json:"ledger"`
	LedgerAt time.Time                `json:"ledger_at,omitzero"`
	// Event is the last of Chargeless's events that was read.
	Event string `json:"event,omitempty"`

	Sweep *sweep `json:"sweep,omitempty"`
	// SweptAt is when the last sweep that ended began. NextSweep is also when one that failed goes on.
	SweptAt   time.Time `json:"swept_at,omitzero"`
	NextSweep time.Time `json:"next_sweep,omitzero"`
	// BlindUntil means that Stripe no longer listed some events from before then.
	BlindUntil time.Time `json:"blind_until,omitzero"`

	// Renewal is the place reached in the daily pass over the open tasks.
	Renewal   uint64    `json:"renewal,omitempty"`
	RenewedAt time.Time `json:"renewed_at,omitzero"`
	CountedAt time.Time `json:"counted_at,omitzero"`
}

// decodeProgress takes progress that cannot be read for none, which only costs doing the work again.
func decodeProgress(stored string) progress {
	var p progress
	if json.Unmarshal([]byte(stored), &p) != nil || p.Ledger == nil {
		return progress{Ledger: map[idem.State]time.Time{}}
	}
	return p
}

func (p progress) behind(now time.Time) bool {
	return now.Sub(p.LedgerAt) > 5*time.Minute || now.Sub(p.SweptAt) > 3*watcher.SweepEvery
}

// Run keeps the tasks up to date until ctx ends. Every replica runs it.
func (b *Book) Run(ctx context.Context, alerts *alert.Sender, log *slog.Logger) {
	step := func(ctx context.Context) (bool, error) {
		more, err := b.step(ctx, alerts)
		if errors.Is(err, errBusy) {
			return false, nil
		}
		return more, err
	}
	parallel.Loop{Name: "following tasks", Log: log, Every: watcher.Every, Wake: b.wake, Step: step}.Run(ctx)

	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if err := b.Flush(last); err != nil {
		log.WarnContext(last, "following tasks", "cause", err.Error())
	}
}

// CatchUp takes steps until no more work is waiting. With nil alerts, it leaves them to a server.
func (b *Book) CatchUp(ctx context.Context, alerts *alert.Sender) error {
	for {
		switch more, err := b.step(ctx, alerts); {
		case errors.Is(err, errBusy):
			time.Sleep(50 * time.Millisecond)
		case !more:
			return err
		}
	}
}

var release = redis.NewScript(`
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
if ARGV[2] ~= '' then redis.call('SET', KEYS[2], ARGV[2]) end
return redis.call('DEL', KEYS[1])`)

// turn is one process's work under the lease.
type turn struct {
	*Book
	progress
	alerts *alert.Sender
}

var errBusy = errors.New("another process is taking a turn")

// step stores this process's news and takes a turn. It reports whether more work is waiting.
func (b *Book) step(ctx context.Context, alerts *alert.Sender) (more bool, err error) {
	flushErr, token := b.Flush(ctx), rand.Text()
	ctx, cancel := context.WithTimeout(ctx, turnBudget)
	defer cancel()
	if ours, err := b.redis.SetNX(ctx, b.leaseKey(), token, leaseTerm).Result(); !ours {
		return false, cmp.Or(flushErr, storeError(err), errBusy)
	}
	var encoded []byte
	stored, err := b.redis.Get(ctx, b.progressKey()).Result()
	if err = storeError(ignoreNil(err)); err == nil {
		t := &turn{Book: b, progress: decodeProgress(stored), alerts: alerts}
		t.Began = cmp.Or(t.Began, b.now())
		more, err = t.work(ctx)
		encoded, _ = json.Marshal(t.progress) // its times came from JSON or the clock
	}
	// A wipe during the turn takes the lease too, so that progress from before it is not stored.
	released := release.Run(context.WithoutCancel(ctx), b.redis, []string{b.leaseKey(), b.progressKey()}, token, encoded).Err()
	return more && released == nil, cmp.Or(flushErr, err, storeError(released))
}

// A job does a piece of its work, and reports whether there is more.
type job func(context.Context) (more bool, err error)

func (t *turn) work(ctx context.Context) (more bool, err error) {
	run := func(jobs ...job) {
		for _, do := range jobs {
			left, jobErr := true, error(nil)
			for began := time.Now(); left && jobErr == nil && time.Since(began) < jobBudget; {
				left, jobErr = do(ctx)
			}
			more, err = more || left && jobErr == nil, cmp.Or(err, jobErr)
		}
	}
	run(t.followDoubts, t.followSettled, t.followTickets, t.renew)
	// Requests may be waiting for the watcher's calls to Stripe.
	status, statusErr := t.ledger.Status(ctx)
	if statusErr != nil || !status.Complete || status.CatchingUp {
		return more, cmp.Or(err, statusErr)
	}
	run(t.sweepStripe, t.checkDue)
	if !more {
		run(t.countOverdue)
	}
	return more, err
}

// checkDue checks at Stripe some of the subjects that are due.
func (t *turn) checkDue(ctx context.Context) (more bool, err error) {
	due, err := t.redis.ZRangeByScore(ctx, t.dueKey(), &redis.ZRangeBy{Min: "-inf", Max: fmt.Sprint(t.now().UnixMilli()), Count: checksAtOnce}).Result()
	if err != nil || len(due) == 0 {
		return false, storeError(err)
	}
	errs := make([]error, len(due))
	bug := parallel.ForEach(ctx, due, func(ctx context.Context, i int, s string) error {
		errs[i] = t.checkSubject(ctx, subject(s))
		return nil // one failure is no reason to give up the others
	})
	return true, cmp.Or(append(errs, bug)...)
}

func (t *turn) checkSubject(ctx context.Context, s subject) error {
	// If this check fails in any way, the subject waits for the next sweep.
	retry := redis.Z{Score: score(t.now().Add(watcher.SweepEvery)), Member: string(s)}
	if err := t.redis.ZAdd(ctx, t.dueKey(), retry).Err(); err != nil {
		return storeError(err)
	}
	calls, cancel := context.WithTimeout(ctx, readBudget)
	defer cancel()
	v, stripeErr, err := t.check(ctx, calls, s)
	if err != nil {
		return err
	}
	if stripeErr != nil {
		v.due = time.Time{}
		return errors.Join(stripeErr, v.saveOrMarkDue(ctx))
	}
	if t.alerts == nil {
		v.leaveAlerts()
	} else {
		for _, a := range v.alerts() {
			if err := t.alerts.Enqueue(ctx, a); err != nil {
				return err
			}
		}
	}
	if len(v.file.Entries) == 0 {
		return storeError(t.redis.ZRem(ctx, t.dueKey(), string(s)).Err())
	}
	if err := v.save(ctx, func(p redis.Pipeliner) { p.ZRem(ctx, t.dueKey(), string(s)) }); !errors.Is(err, errStale) {
		return err
	}
	return t.markDue(ctx, t.redis, t.now(), s)
}

// renew passes over the open tasks once a day, so that neither they nor their records expire.
func (t *turn) renew(ctx context.Context) (more bool, err error) {
	if t.Renewal == 0 && t.now().Sub(t.RenewedAt) < day {
		return false, nil
	}
	pairs, next, err := t.redis.HScan(ctx, t.rowsKey(), t.Renewal, "", pageSize).Result()
	if err != nil {
		return false, storeError(err)
	}
	var rows []string
	for i := 1; i < len(pairs); i += 2 {
		rows = append(rows, pairs[i])
	}
	open, err := decodeRows(rows)
	if err == nil {
		err = parallel.ForEach(ctx, open, func(ctx context.Context, _ int, task Task) error {
			return ignoreUnreadable(t.byLedger(ctx, task.Subject, []string{task.Key}, func(v *visit) {
				if v.file.Entries[task.Key] == nil { // Redis has evicted its file
					v.file.entry(task.Key).Task = &task
				}
				if v.file.CheckedAt.Before(t.BlindUntil) {
					v.dueBy(t.now())
				}
			}))
		})
	}
	if ignoreUnreadable(err) != nil {
		return false, err
	}
	if t.Renewal = next; next != 0 {
		return true, nil
	}
	t.RenewedAt = t.now()
	return false, t.forgetTickets(ctx)
}

// ignoreUnreadable keeps one file that a later release wrote from stopping all the others.
func ignoreUnreadable(err error) error {
	if errors.Is(err, idem.ErrUnreadable) {
		return nil
	}
	return err
}

func (t *turn) countOverdue(ctx context.Context) (more bool, err error) {
	now := t.now()
	if t.alerts == nil || now.Sub(t.CountedAt) < day {
		return false, nil
	}
	count, err := t.countOlder(ctx, now.Add(-overdueAfter))
	if count > 0 {
		if err = t.alerts.Enqueue(ctx, overdueAlert(count, now)); err == nil {
			t.CountedAt = now
		}
	}
	return false, err
}
