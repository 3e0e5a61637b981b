package cache

import (
	"testing"
	"time"
)

func TestForgetsTheOldAndTheLeastUsed(t *testing.T) {
	t.Parallel()
	now := time.Unix(1_700_000_000, 0)
	c := New[string](2, time.Minute, func() time.Time { return now })
	c.Put("basic", "Basic")
	c.Put("pro", "Pro")
	c.Get("basic")
	c.Put("team", "Team")

	if _, ok := c.Get("pro"); ok {
		t.Error("the least used value outlived the size limit")
	}
	if got, _ := c.Get("basic"); got != "Basic" {
		t.Errorf("Get(basic) = %q", got)
	}
	now = now.Add(time.Minute)
	if _, ok := c.Get("basic"); ok {
		t.Error("a value outlived the age limit")
	}
}
