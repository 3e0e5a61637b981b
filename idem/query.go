package idem

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// pageSize keeps one round trip short, since Redis serves nobody else meanwhile.
const pageSize = 200

// Lookup returns the record of each key, in one round trip. A key with none
// has an empty State; so has one that cannot be read, which also fails the call
// with ErrUnreadable.
func (l *Ledger) Lookup(ctx context.Context, keys []string) ([]Record, error) {
	ctx, cancel := withStoreTimeout(ctx)
	defer cancel()
	pipe := l.cfg.Redis.Pipeline()
	replies := make([]*redis.MapStringStringCmd, len(keys))
	for i, key := range keys {
		replies[i] = pipe.HGetAll(ctx, l.recordKey(key))
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, storeError(ctx, err)
	}
	records := make([]Record, len(keys))
	var unreadable error
	for i, key := range keys {
		var err error
		// Our clock is near enough to Redis's to name a situation. What decides on a
		// lease or the window reads with Get.
		if records[i], err = l.read(key, replies[i].Val(), l.Now()); err != nil {
			unreadable = err
		}
	}
	return records, unreadable
}

// Since is the time by which a record is listed: its receipt while it is open,
// and its last change afterwards.
func (r Record) Since() time.Time {
	if r.State.Open() {
		return r.ReceivedAt
	}
	return r.UpdatedAt
}

// Records yields the records in state whose Since is between from and to,
// newest first. It goes on past ErrUnreadable, and stops at any other error.
func (l *Ledger) Records(ctx context.Context, state State, from, to time.Time) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for at := (cursor{score: to.UnixMilli()}); !at.done; {
			keys, err := l.page(ctx, state, from, &at)
			if err != nil {
				yield(Record{}, err)
				return
			}
			records, err := l.Lookup(ctx, keys)
			if err != nil && (!yield(Record{}, err) || !errors.Is(err, ErrUnreadable)) {
				return
			}
			for _, r := range records {
				if r.State == state && !yield(r, nil) {
					return
				}
			}
		}
	}
}

// cursor is a place in an index, which Redis orders by score and then by key.
// A rank would not do: it shifts as keys come and go, and the watcher settles
// keys as it lists them.
type cursor struct {
	score int64
	key   string // the last one listed, if any
	ties  int    // how many of that score there were, up to key
	done  bool
}

// page returns the next keys of an index, newest first, and moves at past them.
func (l *Ledger) page(ctx context.Context, state State, from time.Time, at *cursor) ([]string, error) {
	ctx, cancel := withStoreTimeout(ctx)
	defer cancel()
	count := at.ties + pageSize
	entries, err := l.cfg.Redis.ZRevRangeByScoreWithScores(ctx, l.indexKey(state), &redis.ZRangeBy{
		Min: strconv.FormatInt(from.UnixMilli(), 10), Max: strconv.FormatInt(at.score, 10), Count: int64(count),
	}).Result()
	if err != nil {
		return nil, storeError(ctx, err)
	}
	var keys []string
	at.ties = 0
	for _, entry := range entries {
		if score := int64(entry.Score); score != at.score {
			*at = cursor{score: score}
		}
		at.ties++
		if key, _ := entry.Member.(string); at.key == "" || key < at.key {
			keys, at.key = append(keys, key), key
		}
	}
	at.done = len(entries) < count
	return keys, nil
}

// Counts returns how many keys in state have a Since from each edge up to the
// next, in one round trip.
func (l *Ledger) Counts(ctx context.Context, state State, edges ...time.Time) ([]int64, error) {
	ctx, cancel := withStoreTimeout(ctx)
	defer cancel()
	pipe := l.cfg.Redis.Pipeline()
	var replies []*redis.IntCmd
	for i := 1; i < len(edges); i++ {
		replies = append(replies, pipe.ZCount(ctx, l.indexKey(state), fmt.Sprint(edges[i-1].UnixMilli()), fmt.Sprint("(", edges[i].UnixMilli())))
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, storeError(ctx, err)
	}
	counts := make([]int64, len(replies))
	for i, reply := range replies {
		counts[i] = reply.Val()
	}
	return counts, nil
}

// RecordsAfter returns a page of the records in state whose Since is after from and
// no later than to, oldest first, and the time that the page reaches. That is from
// itself if there are none. It leaves out those that cannot be read.
func (l *Ledger) RecordsAfter(ctx context.Context, state State, from, to time.Time) (records []Record, reached time.Time, _ error) {
	listing, cancel := withStoreTimeout(ctx)
	defer cancel()
	page, err := l.cfg.Redis.ZRangeByScoreWithScores(listing, l.indexKey(state), &redis.ZRangeBy{
		Min: fmt.Sprint("(", from.UnixMilli()), Max: fmt.Sprint(to.UnixMilli()), Count: pageSize,
	}).Result()
	if err != nil || len(page) == 0 {
		return nil, from, storeError(ctx, err)
	}
	reached = time.UnixMilli(int64(page[len(page)-1].Score))
	// By time again, since more keys can share the last millisecond.
	for r, err := range l.Records(ctx, state, from.Add(time.Millisecond), reached) {
		if err != nil && !errors.Is(err, ErrUnreadable) {
			return nil, from, err
		}
		if err == nil {
			records = append(records, r)
		}
	}
	slices.Reverse(records)
	return records, reached, nil
}

var keep = ledgerScript(`
for i = 2, #KEYS do
  if redis.call('PTTL', KEYS[i]) > 0 then redis.call('PEXPIRE', KEYS[i], arg.retention) end
end
return {'ok'}`)

// Keep keeps the settled records of keys for a whole Retention from now.
func (l *Ledger) Keep(ctx context.Context, keys []string) error {
	for page := range slices.Chunk(keys, pageSize) {
		names := []string{l.controlKey()}
		for _, key := range page {
			names = append(names, l.recordKey(key))
		}
		if _, err := l.run(ctx, keep, names, "retention", l.cfg.Retention.Milliseconds()); err != nil {
			return err
		}
	}
	return nil
}
