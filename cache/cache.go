// Package cache holds what may be stale or lost: a small cache in the process, and hints
// in Redis, each bounded in size and in age. No decision rests on either.
package cache

import (
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

// Cache holds the values used most recently. It is safe for concurrent use.
type Cache[V any] struct {
	entries *lru.Cache[string, entry[V]]
	maxAge  time.Duration
	now     func() time.Time
}

type entry[V any] struct {
	value   V
	expires time.Time
}

// New returns a cache of at most size values, each kept for at most maxAge.
func New[V any](size int, maxAge time.Duration, now func() time.Time) *Cache[V] {
	entries, _ := lru.New[string, entry[V]](max(size, 1)) // fails only on a size below 1
	return &Cache[V]{entries: entries, maxAge: maxAge, now: now}
}

// Get returns the value under key, and whether there is one.
func (c *Cache[V]) Get(key string) (V, bool) {
	e, ok := c.entries.Get(key)
	if !ok || !c.now().Before(e.expires) {
		var none V
		return none, false
	}
	return e.value, true
}

// Put stores value under key.
func (c *Cache[V]) Put(key string, value V) {
	c.entries.Add(key, entry[V]{value, c.now().Add(c.maxAge)})
}
