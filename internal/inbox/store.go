package inbox

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

// What an event or a state costs in Redis is charged as its length, a quarter more for the
// allocator's rounding, and an overhead. A test checks these against MEMORY USAGE.
const (
	// fixedBytes is the keys themselves, and the stream's newest node.
	fixedBytes = 8 << 10
	// eventOverhead is an entry's framing, its dedupe mark and its receipt.
	eventOverhead = 400
	// stateOverhead is a state's place in one hash and two sorted sets.
	stateOverhead = 400
	// waitingBytes is held for each unprocessed event, and is more than any adds
	// to the states: processing never needs room that is not there.
	waitingBytes = 4 << 10
)

// expireBatch keeps one script from holding up the ledger's.
const expireBatch = 100

// store is the inbox's keys in Redis.
//
// Each event has a receipt, "<entry id> <bytes> <event id>", which processing
// moves from waiting to handled. Expiry takes only from handled, so it cannot
// drop an unprocessed event; and as the receipts are ours alone, the byte count
// stays right whatever a reader of the stream deletes from it.
type store struct {
	redis redis.UniversalClient

	stream  string // the events, as documented
	ids     string // hash: event id to entry id
	waiting string // list of receipts, oldest first
	handled string // list of receipts, oldest first
	failed  string // set of the entry ids that could not be processed
	states  string // hash: subject to state
	touched string // sorted set: subject by the arrival of its last event
	listed  string // sorted set, by name: every action, and whatever is open
	erasing string // set of the entry ids to delete once they are processed
	bytes   string // what events and states are charged, in all
}

func newStore(client redis.UniversalClient, namespace string) store {
	p := namespace + ":events:"
	return store{
		redis: client, stream: p + "stream", ids: p + "ids", waiting: p + "waiting", handled: p + "handled",
		failed: p + "failed", states: p + "states", touched: p + "touched", listed: p + "listed", bytes: p + "bytes", erasing: p + "erasing",
	}
}

func (s store) run(ctx context.Context, script *redis.Script, args ...any) *redis.Cmd {
	keys := []string{s.stream, s.ids, s.waiting, s.handled, s.failed, s.states, s.touched, s.listed, s.bytes, s.erasing}
	return script.Run(ctx, s.redis, keys, args...)
}

func newScript(body string) *redis.Script {
	return redis.NewScript(fmt.Sprintf(`
local stream, ids, waiting, handled, failed, states, touched, listed, bytes, erasing = unpack(KEYS)
local function stateCost(subject, state)
	return state and math.ceil(1.25 * (#state + 3 * #subject)) + %d or 0
end
local function arrival(receipt)
	return string.match(receipt, '^%%d+')
end
`, stateOverhead) + body)
}

var addScript = newScript(`
local format, id, eventType, body = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local cost, reserve, limit = ARGV[5], tonumber(ARGV[6]), tonumber(ARGV[7])
if redis.call('HEXISTS', ids, id) == 1 then
	return 'duplicate'
end
local held = tonumber(redis.call('GET', bytes) or 0) + reserve * redis.call('LLEN', waiting)
if held + tonumber(cost) + reserve > limit then
	return 'full'
end
local entry = redis.call('XADD', stream, '*', 'v', format, 'id', id, 'type', eventType, 'body', body)
redis.call('RPUSH', waiting, entry .. ' ' .. cost .. ' ' .. id)
redis.call('INCRBY', bytes, cost)
redis.call('HSET', ids, id, entry)
return 'stored'
`)

// addIfNew returns Stored, Duplicate or Full.
func (s store) addIfNew(ctx context.Context, id string, t eventType, body []byte, maxBytes int64) (Result, error) {
	cost := (len(body)+len(t)+3*len(id))*5/4 + eventOverhead
	result, err := s.run(ctx, addScript, entryFormat, id, string(t), body, cost, waitingBytes, maxBytes-fixedBytes).Text()
	return Result(result), err
}

var advanceScript = newScript(`
local receipt, ok = ARGV[1], ARGV[2] == '1'
if redis.call('LINDEX', waiting, 0) ~= receipt then
	return 0
end
local growth = 0
for i = 3, #ARGV, 3 do
	growth = growth + stateCost(ARGV[i], ARGV[i + 1]) - stateCost(ARGV[i], redis.call('HGET', states, ARGV[i]))
end

redis.call('LMOVE', waiting, handled, 'LEFT', 'RIGHT')
if not ok then
	redis.call('SADD', failed, string.match(receipt, '^%S+'))
end
for i = 3, #ARGV, 3 do
	local subject, state, list = ARGV[i], ARGV[i + 1], ARGV[i + 2] == '1'
	redis.call('HSET', states, subject, state)
	redis.call('ZADD', touched, arrival(receipt), subject)
	if list then
		redis.call('ZADD', listed, 0, subject)
	else
		redis.call('ZREM', listed, subject)
	end
end
redis.call('INCRBY', bytes, growth)
return 1
`)

// advanceIfFirst marks r handled and writes the states that follow from it, if
// r is still the first to wait. Nothing else writes a state, so that one check
// also proves that the states were worked out from current ones.
func (s store) advanceIfFirst(ctx context.Context, r receipt, ok bool, states []state) (bool, error) {
	args := []any{string(r), ok}
	for _, st := range states {
		encoded, err := st.encode()
		if err != nil {
			return false, err
		}
		args = append(args, st.subject.String(), encoded, st.listed())
	}
	return s.run(ctx, advanceScript, args...).Bool()
}

var expireScript = newScript(`
local cutoff, batch = ARGV[1], tonumber(ARGV[2])
local dropped = 0
for _, receipt in ipairs(redis.call('LRANGE', handled, 0, batch - 1)) do
	if tonumber(arrival(receipt)) >= tonumber(cutoff) then
		break
	end
	local entry, cost, id = string.match(receipt, '^(%S+) (%d+) (%S+)$')
	redis.call('LPOP', handled)
	redis.call('XDEL', stream, entry)
	redis.call('HDEL', ids, id)
	redis.call('SREM', failed, entry)
	redis.call('DECRBY', bytes, cost)
	dropped = dropped + 1
end

-- A waiting event may yet need the state that it follows.
if redis.call('LLEN', waiting) > 0 then
	return dropped
end
for _, subject in ipairs(redis.call('ZRANGEBYSCORE', touched, '-inf', '(' .. cutoff, 'LIMIT', 0, batch)) do
	local cost = stateCost(subject, redis.call('HGET', states, subject))
	redis.call('HDEL', states, subject)
	redis.call('ZREM', touched, subject)
	redis.call('ZREM', listed, subject)
	redis.call('DECRBY', bytes, cost)
	dropped = dropped + 1
end
return dropped
`)

// expire drops the processed events that arrived before cutoff, and the states
// that no later event has touched.
func (s store) expire(ctx context.Context, cutoff time.Time) error {
	for {
		dropped, err := s.run(ctx, expireScript, cutoff.UnixMilli(), expireBatch).Int()
		if err != nil || dropped < expireBatch {
			return err
		}
	}
}

// Stats is the size of the inbox.
type Stats struct {
	Bytes         int64 // as counted against MaxBytes
	Entries       int64
	Backlog       int64 // stored and not yet processed
	Unprocessable int64 // among the entries
}

var statsScript = newScript(`
return {tonumber(redis.call('GET', bytes) or 0), redis.call('XLEN', stream), redis.call('LLEN', waiting), redis.call('SCARD', failed)}
`)

// Stats takes one round trip, and the same time for an inbox of any size.
func (in *Inbox) Stats(ctx context.Context) (Stats, error) {
	n, err := in.store.run(ctx, statsScript).Int64Slice()
	if err != nil {
		return Stats{}, err
	}
	return Stats{Bytes: fixedBytes + n[0] + n[2]*waitingBytes, Entries: n[1], Backlog: n[2], Unprocessable: n[3]}, nil
}
