package tasks

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"stripe-provider/contract"
	"stripe-provider/internal/explain"
)

// A judgement ends when staff solve its ticket. The latest times at which a ticket was
// solved and reopened are kept apart from the tasks, so events may come in any order,
// and before the task itself.

// ticketsKept outlasts a judgement.
const ticketsKept = 2 * explain.LapseAfter

// followTickets reads a page of Chargeless's events.
func (t *turn) followTickets(ctx context.Context) (more bool, err error) {
	events, last, err := t.cfg.Inbox.EventsAfter(ctx, t.Event)
	if err != nil || len(events) == 0 {
		return false, storeError(err)
	}
	var ids []string
	pipe := t.redis.Pipeline()
	for _, e := range events {
		ticket, action := strings.ToLower(e.TicketID), strings.ToLower(e.ActionID)
		at := redis.Z{Score: score(e.OccurredAt), Member: ticket}
		switch solved := e.Code == "solved" || e.Code == "closed"; {
		case ticket == "":
		case e.Type == "action.failed" && action != "": // a chat's key does not name its ticket
			pipe.Set(ctx, t.ticketOfKey(action), ticket, ticketsKept)
			ids = append(ids, action)
		case e.Type != "ticket.status_changed":
		case !solved:
			pipe.ZAddGT(ctx, t.reopenedKey(), at)
			ids = append(ids, ticket)
		case e.Actor == "staff":
			pipe.ZAddGT(ctx, t.solvedKey(), at)
			ids = append(ids, ticket)
		}
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return false, storeError(err)
	}
	if err := t.markAbout(ctx, ids); err != nil {
		return false, err
	}
	t.Event = last
	return true, nil
}

// solvedAt is when staff solved the ticket of a key, unless it was reopened since.
func (v *visit) solvedAt(ctx context.Context, key string) (time.Time, error) {
	ticket, action := contract.TicketOfKey(key), contract.ActionOfKey(key)
	if ticket == "" && action != "" {
		var err error
		if ticket, err = v.redis.Get(ctx, v.ticketOfKey(strings.ToLower(action))).Result(); ignoreNil(err) != nil {
			return time.Time{}, storeError(err)
		}
		v.file.addAbout(strings.ToLower(action))
	}
	if ticket = strings.ToLower(ticket); ticket == "" {
		return time.Time{}, nil
	}
	v.file.addAbout(ticket)
	pipe := v.redis.Pipeline()
	solved, reopened := pipe.ZMScore(ctx, v.solvedKey(), ticket), pipe.ZMScore(ctx, v.reopenedKey(), ticket)
	// In a tie the ticket counts as open, which keeps the task.
	if _, err := pipe.Exec(ctx); err != nil || solved.Val()[0] <= reopened.Val()[0] {
		return time.Time{}, storeError(err)
	}
	return time.UnixMilli(int64(solved.Val()[0])).UTC(), nil
}

func (t *turn) forgetTickets(ctx context.Context) error {
	before := fmt.Sprint(t.now().Add(-ticketsKept).UnixMilli())
	_, err := t.redis.Pipelined(ctx, func(p redis.Pipeliner) error {
		p.ZRemRangeByScore(ctx, t.solvedKey(), "-inf", before)
		p.ZRemRangeByScore(ctx, t.reopenedKey(), "-inf", before)
		return nil
	})
	return storeError(err)
}
