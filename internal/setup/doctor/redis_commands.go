package doctor

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// redisCommands is every command that the product sends or runs in a script, with the fewest
// arguments that it takes. A test holds it to the source and to the manual's ACL.
var redisCommands = map[string]int{
	"decrby": 2, "del": 1, "eval": 2, "evalsha": 2, "exists": 1, "expire": 2, "get": 1, "incrby": 2, "info": 0, "mget": 1,
	"pexpire": 2, "ping": 0, "pttl": 1, "set": 2, "time": 0, "unwatch": 0, "watch": 1,
	"hdel": 2, "hexists": 2, "hget": 2, "hgetall": 1, "hincrby": 3, "hkeys": 1, "hmget": 2, "hscan": 2, "hset": 3, "hsetnx": 3, "hvals": 1,
	"lindex": 2, "llen": 1, "lmove": 4, "lpop": 1, "lpush": 2, "lrange": 3, "ltrim": 3, "rpush": 2,
	"sadd": 2, "scard": 1, "smembers": 1, "srem": 2, "sunion": 1,
	"xadd": 4, "xdel": 2, "xlen": 1, "xrange": 3, "xrevrange": 3,
	"zadd": 3, "zcard": 1, "zcount": 3, "zlexcount": 3, "zmscore": 2, "zrange": 3, "zrangebylex": 3, "zrangebyscore": 3, "zrem": 2,
	"zremrangebyrank": 3, "zremrangebyscore": 3, "zrevrange": 3, "zrevrangebyscore": 3, "zscore": 2,
}

// RedisCommands names the commands that the Redis user may not run on the product's keys.
func RedisCommands(ctx context.Context, client redis.UniversalClient, namespace string) Finding {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	const fix = "Allow them, on every Redis key that starts with the ledger's name. docs/redis.md has an ACL to paste."
	node, err := primary(ctx, client, namespace)
	var lacking []string
	if err == nil {
		lacking, err = lackingCommands(ctx, node, namespace+":doctor")
	}
	switch message := "The Redis user may not run: " + strings.ToUpper(strings.Join(lacking, ", ")); {
	case err != nil:
		return Finding{Warn, "redis", "The Redis user's commands could not be checked: " + err.Error(), "It needs MULTI and EXEC too. " + fix}
	case len(lacking) == 0:
		return Finding{OK, "redis", "The Redis user may run every command that is needed", ""}
	case slices.Equal(lacking, []string{"info"}): // a restart is then noticed late
		return Finding{Warn, "redis", message, fix}
	default:
		return Finding{Fail, "redis", message, fix}
	}
}

// lackingCommands runs none of them. Redis checks a command's permission as it queues it in a
// transaction, and discards a transaction that has a malformed command.
func lackingCommands(ctx context.Context, node redis.UniversalClient, key string) (lacking []string, _ error) {
	if replies, err := node.Pipelined(ctx, func(p redis.Pipeliner) error {
		p.Do(ctx, "multi")
		p.Do(ctx, "exec")
		return nil
	}); err != nil {
		if len(replies) == 2 && redis.IsPermissionError(replies[0].Err()) {
			return []string{"multi"}, nil
		}
		return nil, err
	}
	queued := map[string]*redis.Cmd{}
	_, _ = node.Pipelined(ctx, func(p redis.Pipeliner) error { // each command has its own error
		p.Do(ctx, "multi")
		p.Do(ctx, "get")
		for name, arguments := range redisCommands {
			queued[name] = p.Do(ctx, append([]any{name}, slices.Repeat([]any{key}, arguments)...)...)
		}
		p.Do(ctx, "exec")
		return nil
	})
	for _, name := range slices.Sorted(maps.Keys(queued)) {
		err := queued[name].Err()
		if _, answered := errors.AsType[redis.Error](err); err != nil && !answered {
			return nil, err
		}
		if redis.IsPermissionError(err) {
			lacking = append(lacking, name)
		}
	}
	return lacking, nil
}
