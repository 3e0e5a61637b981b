package cache

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	_ "embed" // for the script
	"encoding/base64"
	"errors"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// MaxHints bounds the hints. The oldest go first.
	MaxHints = 200_000
	// MaxHintAge is when a hint goes at the latest.
	MaxHintAge = 365 * 24 * time.Hour
	// maxIDs bounds what one hint leads to.
	maxIDs = 10
	// leaseTerm is renewed by each write.
	leaseTerm = time.Minute
	// abandonedAfter is when hints that nobody keeps up are deleted.
	abandonedAfter = 30 * 24 * time.Hour
)

var (
	//go:embed hints.lua
	storeLua    string
	storeScript = redis.NewScript(storeLua)

	releaseScript = redis.NewScript(`return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0`)
)

// ErrNoLease means that another process is writing hints, or that Redis was emptied during a turn.
var ErrNoLease = errors.New("another process is writing the hints")

// Hints lead from a text to the ids of objects that may have it. Only a hash of the text is stored.
type Hints struct {
	redis              redis.UniversalClient
	ids, ages, leaseOn string
	most               int
}

// NewHints returns the hints whose Redis keys start with prefix. It does not connect.
func NewHints(client redis.UniversalClient, prefix string) *Hints {
	return &Hints{client, prefix + ":ids", prefix + ":ages", prefix + ":lease", MaxHints}
}

// Hint says that an object made at a time has a text. It replaces one with the same Text and Variant.
type Hint struct {
	Text, Variant, ID string
	At                time.Time
}

func digest(text string, bytes int) string {
	sum := sha256.Sum256([]byte(text))
	return base64.RawURLEncoding.EncodeToString(sum[:bytes])
}

func field(text string) string { return digest(text, 12) }

// A cursor is kept among the hints, so that the two are lost together.
func cursorField(name string) string { return "cursor:" + digest(name, 6) }

// Lookup returns the ids that a text leads to, and the named cursor, which is empty if there is none.
func (h *Hints) Lookup(ctx context.Context, text, cursorName string) (ids []string, cursor string, err error) {
	values, err := h.redis.HMGet(ctx, h.ids, field(text), cursorField(cursorName)).Result()
	if err != nil {
		return nil, "", err
	}
	entries, _ := values[0].(string)
	cursor, _ = values[1].(string)
	for entry := range strings.FieldsSeq(entries) {
		_, id, _ := strings.Cut(entry, "=")
		ids = append(ids, id)
	}
	return ids, cursor, nil
}

// Drop deletes the hint of a text, and reports whether there was one.
func (h *Hints) Drop(ctx context.Context, text string) (bool, error) {
	var deleted *redis.IntCmd
	_, err := h.redis.TxPipelined(ctx, func(p redis.Pipeliner) error {
		deleted = p.HDel(ctx, h.ids, field(text))
		p.ZRem(ctx, h.ages, field(text))
		return nil
	})
	return deleted.Val() > 0, err
}

// Turn is one process's right to write hints.
type Turn struct {
	*Hints
	token, cursorName string
	// Cursor is how far the work had come.
	Cursor string
}

// Take begins a turn at the work that has the named cursor, or fails with ErrNoLease. Call End after it.
func (h *Hints) Take(ctx context.Context, cursorName string) (*Turn, error) {
	t := &Turn{Hints: h, token: rand.Text(), cursorName: cursorName}
	ours, err := h.redis.SetNX(ctx, h.leaseOn, t.token, leaseTerm).Result()
	if err != nil {
		return nil, err
	}
	if !ours {
		return nil, ErrNoLease
	}
	_, t.Cursor, err = h.Lookup(ctx, "", cursorName)
	if err != nil {
		t.End(ctx)
	}
	return t, err
}

// Store adds hints and, unless it is empty, replaces the cursor. It reports whether hints
// older than these would find no room.
func (t *Turn) Store(ctx context.Context, hints []Hint, cursor string, now time.Time) (full bool, err error) {
	args := []any{
		t.token, leaseTerm.Milliseconds(), abandonedAfter.Milliseconds(), t.most, maxIDs, now.Add(-MaxHintAge).Unix(), cursorField(t.cursorName), cursor,
	}
	for _, hint := range hints {
		args = append(args, field(hint.Text), hint.At.Unix(), digest(hint.Variant, 3)+"=", hint.ID)
	}
	full, err = storeScript.Run(ctx, t.redis, []string{t.ids, t.ages, t.leaseOn}, args...).Bool()
	if errors.Is(err, redis.Nil) {
		err = ErrNoLease
	}
	return full, err
}

// End lets another process take a turn.
func (t *Turn) End(ctx context.Context) {
	_ = releaseScript.Run(context.WithoutCancel(ctx), t.redis, []string{t.leaseOn}, t.token).Err() // or the lease runs out
}
