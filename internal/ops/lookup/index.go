package lookup

import (
	"cmp"
	"context"
	"crypto/sha256"
	_ "embed" // for the script
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"stripe-provider/idem"
	"stripe-provider/internal/parallel"
)

// The index maps a term to times, not to keys: a key is over 100 bytes, and the
// ledger already lists its keys by time. An entry is three bytes of the term's
// hash, the source's group and a millisecond. Two more bytes of the hash choose
// one of 65,536 sorted sets, which stay in Redis's compact encoding up to about
// two million keys. An entry's score is the hour in which it expires.
//
// An entry is only a hint. What it points to is read and compared with the term,
// so a stale entry or a collision costs a read and nothing else.

const (
	// indexEvery is short beside the time that directRead operations take to come.
	indexEvery = 30 * time.Second
	// indexBatch keeps one script from holding up the ledger's.
	indexBatch = 100
	// overlap is how many items a pass reads again. If Redis's clock steps back,
	// as it may in a failover, new items are listed among those.
	overlap = 100
	// maxBucket bounds the read of a set that one very common term has filled.
	maxBucket = 2000
)

var (
	//go:embed index.lua
	indexLua    string
	indexScript = redis.NewScript(indexLua)

	errCursorMoved = errors.New("another process is indexing")
)

func (f *Finder) cursorsKey() string  { return f.ledgerCfg.Namespace + ":index:cursors" }
func (f *Finder) restoredKey() string { return f.ledgerCfg.Namespace + ":index:restored" }

func (f *Finder) locate(t term) (bucket, tag string) {
	sum := sha256.Sum256([]byte(t))
	return f.ledgerCfg.Namespace + ":index:" + hex.EncodeToString(sum[:2]), hex.EncodeToString(sum[2:5])
}

// hint is where an item with some term was seen.
type hint struct {
	group byte
	at    int64 // in milliseconds
}

// hints returns where the index has seen any of terms, newest first, and
// whether it may hold more.
func (f *Finder) hints(ctx context.Context, terms []term) (hints []hint, more bool, err error) {
	pipe := f.redis.Pipeline()
	tags, buckets := make([]string, len(terms)), make([]*redis.StringSliceCmd, len(terms))
	for i, t := range terms {
		var bucket string
		bucket, tags[i] = f.locate(t)
		buckets[i] = pipe.ZRevRange(ctx, bucket, 0, maxBucket-1)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, false, err
	}
	for i, bucket := range buckets {
		more = more || len(bucket.Val()) == maxBucket
		for _, member := range bucket.Val() {
			if rest, found := strings.CutPrefix(member, tags[i]); found && rest != "" {
				at, _ := strconv.ParseInt(rest[1:], 36, 64)
				hints = append(hints, hint{rest[0], at})
			}
		}
	}
	slices.SortFunc(hints, func(a, b hint) int { return cmp.Or(cmp.Compare(b.at, a.at), cmp.Compare(a.group, b.group)) })
	return slices.Compact(hints), more, nil
}

// cursor is how far a source has been indexed, in milliseconds. A pass runs
// from the newest item down to done, and can be taken up again by anyone.
type cursor struct {
	done     int64 // everything up to here is indexed
	top, low int64 // so is everything between these, while a pass is under way
}

func (c cursor) String() string {
	if c == (cursor{}) {
		return ""
	}
	return fmt.Sprint(c.done, c.top, c.low)
}

// cursor also returns the stored text. One that cannot be read starts again.
func (f *Finder) cursor(ctx context.Context, s source) (c cursor, stored string, err error) {
	stored, err = f.redis.HGet(ctx, f.cursorsKey(), s.name()).Result()
	if err != nil && !errors.Is(err, redis.Nil) {
		return cursor{}, "", err
	}
	if _, err := fmt.Sscan(stored, &c.done, &c.top, &c.low); err != nil {
		c = cursor{}
	}
	return c, stored, nil
}

// catchUp runs or continues a pass over s for about limit items, and returns
// the time up to which s is then indexed.
func (f *Finder) catchUp(ctx context.Context, s source, limit int) (done time.Time, err error) {
	c, stored, err := f.cursor(ctx, s)
	if err != nil {
		return startOfTime, err
	}
	to := f.endOfTime()
	if c.top != 0 {
		to = time.UnixMilli(c.low)
	}

	var (
		batch []item
		again int
	)
	for it, err := range f.items(ctx, s, startOfTime, to) {
		if errors.Is(err, idem.ErrUnreadable) {
			continue
		}
		if err != nil {
			return time.UnixMilli(c.done), err
		}
		at := it.at.UnixMilli()
		if at < c.done && !s.state.Open() {
			again++
			if again > overlap {
				break
			}
		}
		// A batch ends between two milliseconds, so that a pass always moves on.
		if len(batch) >= indexBatch && at != c.low && again == 0 {
			c.low = at
			if err := f.store(ctx, s, stored, c, batch); err != nil || limit <= len(batch) {
				return time.UnixMilli(c.done), err
			}
			stored, limit, batch = c.String(), limit-len(batch), nil
		}
		c.top, c.low = max(c.top, at), at
		batch = append(batch, it)
	}
	finished := cursor{done: cmp.Or(c.top, c.done)}
	if err := f.store(ctx, s, stored, finished, batch); err != nil {
		return time.UnixMilli(c.done), err
	}
	return time.UnixMilli(finished.done), nil
}

// store adds batch and moves the cursor of s, if that is still expected.
func (f *Finder) store(ctx context.Context, s source, expected string, next cursor, batch []item) error {
	if len(batch) == 0 && next.String() == expected {
		return nil
	}
	hour := func(t time.Time) int64 { return t.Unix() / 3600 }
	now, keep := f.Now(), max(f.ledgerCfg.Retention, f.inbox.Retention())
	keys := []string{f.cursorsKey(), f.restoredKey()}
	args := []any{s.name(), expected, next.String(), hour(now), int64((keep + time.Hour).Seconds()), int64((chartDays * day).Seconds())}
	for _, it := range batch {
		expiry := it.at.Add(keep)
		if s.state.Open() {
			expiry = now.Add(keep) // an open key does not expire, and each pass renews its entries
		}
		count := restoredCount(it.record)
		for _, t := range it.terms {
			bucket, tag := f.locate(t)
			keys = append(keys, bucket)
			args = append(args, tag+string(s.group)+strconv.FormatInt(it.at.UnixMilli(), 36), hour(expiry), count)
			count = "" // once for each record
		}
	}
	moved, err := indexScript.Run(ctx, f.redis, keys, args...).Bool()
	if err == nil && !moved {
		return errCursorMoved
	}
	return err
}

// Index brings the whole index up to date, unless another process is doing so.
func (f *Finder) Index(ctx context.Context) error {
	for _, s := range slices.Concat(recordSources, eventSources) {
		if _, err := f.catchUp(ctx, s, math.MaxInt); err != nil && !errors.Is(err, errCursorMoved) {
			return err
		}
	}
	return nil
}

// Run keeps the index up to date and drops expired notes, until ctx ends. Every
// replica runs it. It reads what the ledger lists, so it also indexes the keys
// of a replica that writes no index.
func (f *Finder) Run(ctx context.Context, log *slog.Logger) {
	step := func(ctx context.Context) error { return cmp.Or(f.Index(ctx), f.actions.Prune(ctx)) }
	parallel.Loop{Name: "indexing", Log: log, Every: indexEvery, Step: parallel.Whole(step)}.Run(ctx)
}
