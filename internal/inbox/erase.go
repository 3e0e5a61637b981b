package inbox

import (
	"context"
	"encoding/json"
	"slices"

	"stripe-provider/internal/printable"
)

// Erasure is what Erase did.
type Erasure struct {
	Deleted int `json:"events_deleted"`
	// Waiting are not processed yet. A running server deletes each as soon as it is.
	Waiting int `json:"events_waiting"`
	// Mentions are the ids of other people's events that hold the address, and are kept.
	Mentions []string `json:"events_mentioning"`
}

// Only the entry goes. Its state is what reconcile counts, its mark stops a repeat, and its receipt expires both.
var eraseScript = newScript(`
for _, entry in ipairs(ARGV) do redis.call('SADD', erasing, entry) end
local function later(a, b)
	local at, an = string.match(a, '^(%d+)-(%d+)')
	local bt, bn = string.match(b, '^(%d+)-(%d+)')
	return tonumber(at) > tonumber(bt) or at == bt and tonumber(an) > tonumber(bn)
end
local first, left = redis.call('LINDEX', waiting, 0), {}
for _, entry in ipairs(redis.call('SMEMBERS', erasing)) do
	if not first or later(first, entry) then
		redis.call('XDEL', stream, entry)
		redis.call('SREM', erasing, entry)
	else
		left[#left + 1] = entry
	end
end
return left
`)

// erase marks entries for deletion, deletes all that are marked and processed, and returns the others.
func (s store) erase(ctx context.Context, entryIDs ...any) (left []string, err error) {
	return s.run(ctx, eraseScript, entryIDs...).StringSlice()
}

// Erase deletes each event whose requester has an email, once that event is processed.
func (in *Inbox) Erase(ctx context.Context, email string) (Erasure, error) {
	done := Erasure{Mentions: []string{}}
	for after := "0-0"; ; {
		page, err := in.store.redis.XRangeN(ctx, in.store.stream, "("+after, "+", entriesAtOnce).Result()
		if err != nil || len(page) == 0 {
			return done, err
		}
		for _, m := range page {
			stored := entryOf(m)
			after = stored.id
			var body any
			if json.Unmarshal([]byte(stored.body), &body) != nil {
				body = stored.body
			}
			switch requested, mentioned := holds(body, "", email); {
			case requested:
				left, err := in.store.erase(ctx, stored.id)
				if err != nil {
					return done, err
				}
				if slices.Contains(left, stored.id) {
					done.Waiting++
				} else {
					done.Deleted++
				}
			case mentioned:
				done.Mentions = append(done.Mentions, stored.eventID)
			}
		}
	}
}

// holds looks for an email wherever it stands in a member, so that an event of a type that this
// release does not know is covered too.
func holds(value any, name, email string) (asRequester, anywhere bool) {
	look := func(value any, name string) {
		requester, somewhere := holds(value, name, email)
		asRequester, anywhere = asRequester || requester, anywhere || somewhere
	}
	switch value := value.(type) {
	case string:
		anywhere = printable.MaskEmail(value, email) != value
		return anywhere && name == "requester_email", anywhere
	case []any:
		for _, element := range value {
			look(element, name)
		}
	case map[string]any:
		for name, member := range value {
			look(member, name)
		}
	}
	return asRequester, anywhere
}
