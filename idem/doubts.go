package idem

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// A refund must know of the other keys in doubt on its charge, however many there are on
// others. So put.lua lists each by its target too. Version 0.2.0 does not: the next refund
// adds what that left if the two lists differ in length, and the watcher does in any case.

func (l *Ledger) doubtsKey() string { return l.cfg.Namespace + ":in-doubt" }

// doubtEntry sorts by target. Neither a target nor a key holds a line break.
func doubtEntry(target, key string) string { return target + "\n" + key }

func keyOfEntry(entry string) string { return entry[strings.LastIndexByte(entry, '\n')+1:] }

// InDoubt returns the records in doubt, newest first. It leaves out those that cannot be read.
func (l *Ledger) InDoubt(ctx context.Context) (records []Record, _ error) {
	for r, err := range l.Records(ctx, Sent, time.UnixMilli(0), l.farFuture()) {
		if err == nil {
			records = append(records, r)
		} else if !errors.Is(err, ErrUnreadable) {
			return nil, err
		}
	}
	return records, nil
}

// InDoubtOn is InDoubt for one charge or subscription, in no order.
func (l *Ledger) InDoubtOn(ctx context.Context, target string) ([]Record, error) {
	keys, whole, err := l.listedDoubts(ctx, target)
	if err == nil && !whole {
		if err = l.IndexDoubts(ctx); err == nil {
			keys, _, err = l.listedDoubts(ctx, target)
		}
	}
	if err != nil || len(keys) == 0 {
		return nil, err
	}
	records, err := l.Lookup(ctx, keys)
	if errors.Is(err, ErrUnreadable) {
		err = nil
	}
	return slices.DeleteFunc(records, func(r Record) bool { return r.State != Sent }), err
}

func (l *Ledger) listedDoubts(ctx context.Context, target string) (keys []string, whole bool, _ error) {
	ctx, cancel := withStoreTimeout(ctx)
	defer cancel()
	pipe := l.cfg.Redis.TxPipeline()
	sent, listed := pipe.ZCard(ctx, l.indexKey(Sent)), pipe.ZCard(ctx, l.doubtsKey())
	entries := pipe.ZRangeByLex(ctx, l.doubtsKey(), &redis.ZRangeBy{Min: "[" + doubtEntry(target, ""), Max: "(" + doubtEntry(target, "\x7f")})
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, false, storeError(ctx, err)
	}
	for _, entry := range entries.Val() {
		keys = append(keys, keyOfEntry(entry))
	}
	return keys, sent.Val() == listed.Val(), nil
}

var indexDoubts = redis.NewScript(`
for i = 1, #ARGV, 2 do
  if redis.call('ZSCORE', KEYS[1], ARGV[i]) then redis.call('ZADD', KEYS[2], 0, ARGV[i + 1]) else redis.call('ZREM', KEYS[2], ARGV[i + 1]) end
end
return 0`)

// IndexDoubts brings the list by target into line with the keys in doubt.
func (l *Ledger) IndexDoubts(ctx context.Context) error {
	ctx, cancel := withStoreTimeout(ctx)
	defer cancel()
	pipe := l.cfg.Redis.TxPipeline()
	sent, listed := pipe.ZRange(ctx, l.indexKey(Sent), 0, -1), pipe.ZRange(ctx, l.doubtsKey(), 0, -1)
	if _, err := pipe.Exec(ctx); err != nil {
		return storeError(ctx, err)
	}
	stale := map[string]string{}
	for _, entry := range listed.Val() {
		stale[keyOfEntry(entry)] = entry
	}
	missing := slices.DeleteFunc(sent.Val(), func(key string) bool {
		_, found := stale[key]
		delete(stale, key)
		return found
	})
	records, err := l.Lookup(ctx, missing)
	if records == nil {
		return err
	}
	var args []any
	for i, r := range records { // one that cannot be read is listed under no target
		args = append(args, missing[i], doubtEntry(r.Request.TargetRef, missing[i]))
	}
	for key, entry := range stale {
		args = append(args, key, entry)
	}
	if len(args) == 0 {
		return nil
	}
	return storeError(ctx, indexDoubts.Run(ctx, l.cfg.Redis, []string{l.indexKey(Sent), l.doubtsKey()}, args...).Err())
}
