package tasks

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"stripe-provider/contract"
)

// A judgement ends when staff solve its ticket. The latest times at which a ticket was
// solved and reopened are kept apart from the tasks, so events may come in any order,
// and before the task itself.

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
			pipe.Set(ctx, t.ticketOfKey(action), ticket, t.retention)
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

// ticketTimes returns when the ticket of a key was last solved by staff, and last reopened.
func (v *visit) ticketTimes(ctx context.Context, key string) (solvedAt, reopenedAt time.Time, err error) {
	ticket, action := strings.ToLower(contract.TicketOfKey(key)), strings.ToLower(contract.ActionOfKey(key))
	if ticket == "" && action != "" {
		v.file.addAbout(action)
		ticket, err = v.redis.Get(ctx, v.ticketOfKey(action)).Result()
	}
	if ticket == "" {
		return solvedAt, reopenedAt, storeError(ignoreNil(err))
	}
	v.file.addAbout(ticket)
	pipe := v.redis.Pipeline()
	solved, reopened := pipe.ZMScore(ctx, v.solvedKey(), ticket), pipe.ZMScore(ctx, v.reopenedKey(), ticket)
	if _, err := pipe.Exec(ctx); err != nil {
		return solvedAt, reopenedAt, storeError(err)
	}
	return time.UnixMilli(int64(solved.Val()[0])).UTC(), time.UnixMilli(int64(reopened.Val()[0])).UTC(), nil
}

func (t *turn) forgetTickets(ctx context.Context) error {
	before := fmt.Sprint(t.now().Add(-t.retention).UnixMilli())
	_, err := t.redis.Pipelined(ctx, func(p redis.Pipeliner) error {
		p.ZRemRangeByScore(ctx, t.solvedKey(), "-inf", before)
		p.ZRemRangeByScore(ctx, t.reopenedKey(), "-inf", before)
		return nil
	})
	return storeError(err)
}
