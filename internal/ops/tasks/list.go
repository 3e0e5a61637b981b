package tasks

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/explain"
)

// Filter selects open tasks. The zero Filter selects all.
type Filter struct {
	Kind explain.Kind
	Code contract.Code
	// Paused keeps only those that a pause refused.
	Paused bool
}

// ParseFilter reads a filter as a person types it.
func ParseFilter(kind, code string, paused bool) (Filter, error) {
	word := func(text string) string {
		return strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToLower(strings.TrimSpace(text)))
	}
	f := Filter{explain.Kind(word(kind)), contract.Code(word(code)), paused}
	if f.Kind != "" && !slices.Contains(explain.Kinds(), f.Kind) {
		return f, fmt.Errorf("%q is not a kind of task: use one of %v", kind, explain.Kinds())
	}
	if _, fromStripe := f.Code.StripeCode(); f.Code != "" && !fromStripe && !slices.Contains(explain.Codes(), f.Code) {
		return f, fmt.Errorf("%q is not the code of a refusal, such as %s", code, contract.DailyLimit)
	}
	return f, nil
}

// Selects reports whether f selects t.
func (f Filter) Selects(t Task) bool {
	return (f.Kind == "" || t.Kind() == f.Kind) && (f.Code == "" || t.Code == f.Code) && (!f.Paused || t.Paused)
}

// Open returns every open task, oldest first. It reads only Redis.
func (b *Book) Open(ctx context.Context) ([]Task, error) {
	rows, err := b.redis.HVals(ctx, b.rowsKey()).Result()
	if err != nil {
		return nil, storeError(err)
	}
	return decodeRows(rows)
}

// Of returns the open tasks of keys, oldest first.
func (b *Book) Of(ctx context.Context, keys ...string) ([]Task, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	values, err := b.redis.HMGet(ctx, b.rowsKey(), keys...).Result()
	if err != nil {
		return nil, storeError(err)
	}
	var rows []string
	for _, value := range values {
		if row, found := value.(string); found {
			rows = append(rows, row)
		}
	}
	return decodeRows(rows)
}

func decodeRows(rows []string) ([]Task, error) {
	tasks := make([]Task, len(rows))
	for i, row := range rows {
		if json.Unmarshal([]byte(row), &tasks[i]) != nil {
			return nil, fmt.Errorf("a task: %w", idem.ErrUnreadable)
		}
	}
	slices.SortFunc(tasks, func(a, b Task) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Key, b.Key)) })
	return tasks, nil
}

// Owed sums what tasks owe, by currency.
func Owed(tasks []Task) []contract.Money {
	sums := map[string]int64{}
	for _, t := range tasks {
		if t.Owed.AmountMinor > 0 {
			sums[t.Owed.Currency] += t.Owed.AmountMinor
		}
	}
	owed := []contract.Money{}
	for _, currency := range slices.Sorted(maps.Keys(sums)) {
		owed = append(owed, contract.Money{AmountMinor: sums[currency], Currency: currency})
	}
	return owed
}

// Summary is the open tasks at a glance.
type Summary struct {
	Counts map[explain.Kind]int64
	Total  int64
	// Pressing are the first few by kind, and within a kind by age.
	Pressing []Task
	// Oldest is when the oldest of all arose. It is zero if there is none.
	Oldest time.Time
	// Behind means that tasks may be missing or out of date: no server has lately
	// followed the ledger or Stripe's events to their end.
	Behind bool
}

// Summarize reads only Redis, and costs the same however many tasks are open.
func (b *Book) Summarize(ctx context.Context, few int64) (Summary, error) {
	pipe := b.redis.Pipeline()
	counts, firsts := map[explain.Kind]*redis.IntCmd{}, map[explain.Kind]*redis.StringSliceCmd{}
	for _, kind := range explain.Kinds() {
		counts[kind], firsts[kind] = pipe.ZCard(ctx, b.openKey(kind)), pipe.ZRange(ctx, b.openKey(kind), 0, few-1)
	}
	stored := pipe.Get(ctx, b.progressKey())
	if _, err := pipe.Exec(ctx); ignoreNil(err) != nil {
		return Summary{}, storeError(err)
	}
	s := Summary{Counts: map[explain.Kind]int64{}, Behind: decodeProgress(stored.Val()).behind(b.now())}
	var keys []string
	for kind, count := range counts {
		s.Counts[kind], s.Total, keys = count.Val(), s.Total+count.Val(), append(keys, firsts[kind].Val()...)
	}
	tasks, err := b.Of(ctx, keys...)
	if len(tasks) > 0 {
		s.Oldest = tasks[0].Since
	}
	slices.SortStableFunc(tasks, func(a, b Task) int { return a.Kind().Compare(b.Kind()) })
	s.Pressing = tasks[:min(int64(len(tasks)), few)]
	return s, err
}

// countOlder counts the open tasks that arose before a time.
func (b *Book) countOlder(ctx context.Context, before time.Time) (total int64, _ error) {
	for _, kind := range explain.Kinds() {
		n, err := b.redis.ZCount(ctx, b.openKey(kind), "-inf", fmt.Sprint("(", before.UnixMilli())).Result()
		if err != nil {
			return 0, storeError(err)
		}
		total += n
	}
	return total, nil
}

// FinishedBy returns, for each refund by hand on one of charges that finished a task,
// that task's idempotency key.
func (b *Book) FinishedBy(ctx context.Context, charges []string) (map[string]string, error) {
	keys := map[string]string{}
	for page := range slices.Chunk(charges, pageSize) {
		names := make([]string, len(page))
		for i, charge := range page {
			names[i] = b.fileKey(chargeSubject(charge))
		}
		values, err := b.redis.MGet(ctx, names...).Result()
		if err != nil {
			return nil, storeError(err)
		}
		for _, value := range values {
			stored, _ := value.(string)
			f, err := decodeFile(stored)
			if err != nil {
				return nil, err
			}
			for key, e := range f.Entries {
				for _, refund := range e.PaidByHand {
					keys[refund] = key
				}
			}
		}
	}
	return keys, nil
}
