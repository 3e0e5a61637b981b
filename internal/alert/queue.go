package alert

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// Alerts share Redis with the ledger, so all that they keep there is bounded.
const (
	maxQueued     = 1000
	maxSuppressed = 20_000
	maxTextRunes  = 1000
)

// Of one kind, only floodAfter alerts are posted in each floodPeriod. A summary counts
// the others, at most once in summaryEvery.
const (
	floodAfter                = 20
	floodPeriod, summaryEvery = 10 * time.Minute, time.Minute
	// headStart puts an alert ahead of all that are routine.
	headStart = giveUpAfter
)

// format is the version of a stored message.
const format = 1

// message is an alert as it is stored.
type message struct {
	Format   int       `json:"v"`
	Text     string    `json:"text"`
	Link     string    `json:"link,omitzero"`
	RaisedAt time.Time `json:"raised_at"`
	Routine  bool      `json:"routine,omitzero"`
}

// lease lets one replica deliver a message. It is only the alert's next due
// time, so nothing needs cleaning up if that replica dies.
type lease struct {
	id, stored string
	until      time.Time
}

// queue is the alerts' keys in Redis. Every script takes them in this order:
//
//	due       sorted set: ID by the time of its next attempt
//	messages  hash: ID to message
//	spent     sorted set: ID by the time from which it may be sent again
//	floods    hash: kind to its latest period, and how many came in it
type queue struct {
	redis                    redis.UniversalClient
	keys                     []string
	maxQueued, maxSuppressed int
}

func newQueue(client redis.UniversalClient, namespace string) queue {
	prefix := namespace + ":alerts:"
	return queue{client, []string{prefix + "due", prefix + "messages", prefix + "spent", prefix + "floods"}, maxQueued, maxSuppressed}
}

var addScript = redis.NewScript(`
local due, messages, suppressed, floods = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local id, message, now, suppressedUntil, permanent = ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5]
local maxQueued, maxSuppressed = tonumber(ARGV[6]), tonumber(ARGV[7])
local dueAt, kind, period, floodAfter, summary, summaryDueAt = ARGV[8], ARGV[9], ARGV[10], tonumber(ARGV[11]), ARGV[12], ARGV[13]

local queued, mark = redis.call('ZCARD', due), redis.call('ZSCORE', suppressed, id)
if redis.call('HEXISTS', messages, id) == 1 or (mark and tonumber(mark) > tonumber(now)) then
	return ''
end

redis.call('ZREMRANGEBYSCORE', suppressed, '-inf', now)
if redis.call('ZCARD', suppressed) >= maxSuppressed then
	-- Forget the oldest one-off: a repeating alert, forgotten, would be sent again at once.
	local oldest = redis.call('ZRANGEBYSCORE', suppressed, permanent, '+inf', 'LIMIT', 0, 1)[1]
	redis.call('ZREM', suppressed, oldest or redis.call('ZRANGE', suppressed, 0, 0)[1])
end
redis.call('ZADD', suppressed, suppressedUntil, id)
if kind ~= '' then
	local counted, count = string.match(redis.call('HGET', floods, kind) or '', '^(%d+) (%d+)$')
	count = (counted == period and tonumber(count) or 0) + 1
	redis.call('HSET', floods, kind, period .. ' ' .. count)
	if count > floodAfter then
		id, dueAt = 'flood:' .. period .. ':' .. kind, summaryDueAt
		message = string.gsub(summary, 'COUNT', tostring(count - floodAfter), 1)
	end
end

local displaced = ''
if queued >= maxQueued and not redis.call('ZSCORE', due, id) then
	local function routine(stored) return string.find(stored or '', '"routine":true}', 1, true) end
	for _, other in ipairs(redis.call('ZREVRANGE', due, 0, -1)) do
		if displaced == '' and routine(redis.call('HGET', messages, other)) then displaced = other end
	end
	if displaced == '' and routine(message) then return id end
	if displaced == '' then displaced = redis.call('ZRANGE', due, -1, -1)[1] end
	redis.call('ZREM', due, displaced)
	redis.call('HDEL', messages, displaced)
	redis.call('ZREM', suppressed, displaced)
end
redis.call('HSET', messages, id, message)
redis.call('ZADD', due, 'NX', dueAt, id)
return displaced
`)

// add queues a unless its ID is suppressed or still queued. A full queue drops the
// routine alert that is due last, or else any that is; add returns its ID.
func (q queue) add(ctx context.Context, a Alert, link, overview string, now time.Time) (displaced string, err error) {
	period, dueAt := now.Truncate(floodPeriod).UTC(), now
	if !a.Routine {
		dueAt = now.Add(-headStart)
	}
	stored, err := json.Marshal(message{format, fmt.Sprintf("%.*s", maxTextRunes, a.Text), link, now.UTC(), a.Routine})
	if err != nil {
		return "", err
	}
	text := fmt.Sprintf("COUNT more alerts of the kind %q have come since %s, too many to post one by one. The log has each of them.",
		strings.NewReplacer(".", " ", "_", " ").Replace(a.Kind), period.Format("15:04 UTC"))
	summary, _ := json.Marshal(message{format, text, overview, now.UTC(), a.Routine}) // as the one above
	displaced, err = addScript.Run(ctx, q.redis, q.keys, a.ID, stored,
		now.UnixMilli(), a.suppressedUntil(now).UnixMilli(), now.Add(never/2).UnixMilli(), q.maxQueued, q.maxSuppressed,
		dueAt.UnixMilli(), a.Kind, period.Unix(), floodAfter, summary, now.Add(summaryEvery).UnixMilli()).Text()
	if err != nil {
		return "", fmt.Errorf("storing an alert: %w", err)
	}
	return displaced, nil
}

// Repeated after a lost reply, this takes a second alert, and the first is due
// again when its lease ends.
var claimScript = redis.NewScript(`
local due, messages, now, leasedUntil = KEYS[1], KEYS[2], ARGV[1], ARGV[2]
local id = redis.call('ZRANGEBYSCORE', due, '-inf', now, 'LIMIT', 0, 1)[1]
if not id then
	return false
end
local message = redis.call('HGET', messages, id) or ''
redis.call('ZADD', due, leasedUntil, id)
return {id, message}
`)

// claim leases the alert that has been due longest, if any is.
func (q queue) claim(ctx context.Context, now time.Time) (l lease, found bool, err error) {
	until := now.Add(leaseTime)
	reply, err := claimScript.Run(ctx, q.redis, q.keys, now.UnixMilli(), until.UnixMilli()).StringSlice()
	if errors.Is(err, redis.Nil) {
		return lease{}, false, nil
	}
	if err != nil {
		return lease{}, false, fmt.Errorf("claiming an alert: %w", err)
	}
	return lease{id: reply[0], stored: reply[1], until: until}, true, nil
}

var removeScript = redis.NewScript(`
local due, messages, id, message = KEYS[1], KEYS[2], ARGV[1], ARGV[2]
if (redis.call('HGET', messages, id) or '') == message then
	redis.call('ZREM', due, id)
	redis.call('HDEL', messages, id)
end
return 0
`)

// removeIfSame ends an alert, even under a lease that has run out, but leaves
// alone a later one with the same ID.
func (q queue) removeIfSame(ctx context.Context, l lease) error {
	return removeScript.Run(ctx, q.redis, q.keys, l.id, l.stored).Err()
}

var postponeScript = redis.NewScript(`
local due, id, leasedUntil, retryAt = KEYS[1], ARGV[1], ARGV[2], ARGV[3]
local score = redis.call('ZSCORE', due, id)
if score and tonumber(score) == tonumber(leasedUntil) then
	redis.call('ZADD', due, retryAt, id)
end
return 0
`)

func (q queue) postponeIfHeld(ctx context.Context, l lease, retryAt time.Time) error {
	return postponeScript.Run(ctx, q.redis, q.keys, l.id, l.until.UnixMilli(), retryAt.UnixMilli()).Err()
}
