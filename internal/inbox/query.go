package inbox

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"stripe-provider/contract"
)

const (
	// pageSize bounds one reply, and so how long it holds up the ledger.
	pageSize = 100
	// entriesAtOnce does so for whole events, each of which can have 2 MiB.
	entriesAtOnce = 8
	// maxBacklog bounds the unprocessed events that a query takes into account.
	maxBacklog = 10_000
)

// Action is the current state of one of Chargeless's actions. What no event has
// said, or said readably, is zero.
type Action struct {
	ID   string `json:"action_id"`
	Type string `json:"action_type"`
	// Status is "executed" once it has been, reversed or not. Until then it is
	// "failed", "handoff", or the outcome of a customer's request.
	Status     string    `json:"status"`
	CaseNumber int64     `json:"case_number,omitzero"`
	UpdatedAt  time.Time `json:"updated_at"` // the time of its latest fact

	// The rest come from action.executed or refund.reversed; ExecutedAt is set
	// exactly when one of them has arrived.
	ConnectionID        string          `json:"connection_id,omitzero"`
	ProviderID          string          `json:"provider_id,omitzero"` // the target's
	ProviderOperationID string          `json:"provider_operation_id,omitzero"`
	Amount              *contract.Money `json:"amount,omitzero"`
	ExecutedAt          time.Time       `json:"executed_at,omitzero"`
	ReversedAt          time.Time       `json:"reversed_at,omitzero"`
	RevisedFromFailed   bool            `json:"revised_from_failed,omitzero"`
}

func (s state) action() Action {
	a, x := s.Action, s.Action.Execution.Value
	status := a.Status.Value.String()
	if a.Execution.set() {
		status = "executed"
	}
	return Action{
		ID: string(s.subject.id), Type: string(a.Type), Status: status, CaseNumber: a.CaseNumber, UpdatedAt: a.UpdatedAt,
		ConnectionID: string(x.ConnectionID), ProviderID: string(x.ProviderID), ProviderOperationID: string(x.ProviderOperationID),
		Amount: x.Amount, ExecutedAt: x.ExecutedAt, ReversedAt: a.ReversedAt, RevisedFromFailed: a.RevisedFromFailed,
	}
}

// Actions calls visit once for each action whose latest fact is at or after
// since, and stops at its first error. It writes nothing, yet takes account of
// the first 10,000 unprocessed events; unread is how many more there are.
func (in *Inbox) Actions(ctx context.Context, since time.Time, visit func(Action) error) (unread int64, err error) {
	return in.store.walk(ctx, []kind{kindAction}, func(s state) error {
		if s.Action.UpdatedAt.Before(since) {
			return nil
		}
		return visit(s.action())
	})
}

// Item is the current state of a subject, in a line.
type Item struct {
	Kind   string    `json:"kind"` // "action", "ticket" or "payment_alert"
	ID     string    `json:"id"`
	Number int64     `json:"number,omitzero"` // the ticket's, or the action's case's
	Status string    `json:"status"`
	Reason string    `json:"reason,omitzero"` // a handoff's reason code, or an alert's monitor
	Since  time.Time `json:"since"`
	// EventID is the event to show for more: for a ticket, its last handoff.
	EventID string `json:"event_id"`
}

func (s state) item() Item {
	item := Item{Kind: string(s.subject.kind), ID: string(s.subject.id)}
	var when eventOrder
	switch s.subject.kind {
	case kindAction:
		item.Number, item.Status, when = s.Action.CaseNumber, s.action().Status, s.Action.Status.When
		if s.Action.Execution.set() {
			when = s.Action.Execution.When
		}
		if !s.Action.ReversedAt.IsZero() {
			item.Status, when.At = "reversed", s.Action.ReversedAt
		}
	case kindTicket:
		t := s.Ticket
		item.Number, item.Status, when = t.Number, t.Status.Value.String(), t.Status.When
		if t.Handoff.set() {
			item.Reason, when = t.Handoff.Value.String(), t.Handoff.When
		}
		if t.Handoff.When.At.After(t.Status.When.At) {
			item.Status = "handed_off"
		}
	case kindPaymentAlert:
		item.Status, item.Reason, when = "open", s.PaymentAlert.Value.Monitor.String(), s.PaymentAlert.When
		if when.Final {
			item.Status = "resolved"
		}
	}
	item.Since, item.EventID = when.At, when.EventID
	return item
}

// OpenItems is what waits for a person.
type OpenItems struct {
	Items []Item `json:"open"`
	// Unread is as for Actions.
	Unread int64 `json:"unread_events"`
}

// Open returns the unresolved payment alerts and the handed-off tickets not
// yet closed, oldest first.
func (in *Inbox) Open(ctx context.Context) (OpenItems, error) {
	items := []Item{}
	unread, err := in.store.walk(ctx, []kind{kindPaymentAlert, kindTicket}, func(s state) error {
		items = append(items, s.item())
		return nil
	})
	if err != nil {
		return OpenItems{}, err
	}
	slices.SortFunc(items, func(a, b Item) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.ID, b.ID)) })
	return OpenItems{items, unread}, nil
}

// OpenCounts counts what Open would return of the events already processed, in
// one round trip.
func (in *Inbox) OpenCounts(ctx context.Context) (tickets, paymentAlerts int64, err error) {
	pipe := in.store.redis.Pipeline()
	count := func(k kind) *redis.IntCmd {
		prefix := subject{kind: k}.String()
		return pipe.ZLexCount(ctx, in.store.listed, "("+prefix, "("+prefix+"~")
	}
	openTickets, openAlerts := count(kindTicket), count(kindPaymentAlert)
	_, err = pipe.Exec(ctx)
	return openTickets.Val(), openAlerts.Val(), err
}

// walk visits the listed states of the given kinds, as they will be once the
// backlog is processed. Processing it here would keep the server from raising its alerts.
func (s store) walk(ctx context.Context, kinds []kind, visit func(state) error) (unread int64, err error) {
	// The backlog is read first: an event processed meanwhile is then merged
	// twice, which changes nothing, where the other order would miss it.
	pending, unread, err := s.pendingFacts(ctx)
	if err != nil {
		return 0, err
	}
	visitPage := func(subjects []subject) error {
		states, err := s.load(ctx, subjects)
		if err != nil {
			return err
		}
		for _, stored := range states {
			current := pending[stored.subject].merge(stored)
			delete(pending, stored.subject)
			if !current.listed() {
				continue
			}
			if err := visit(current); err != nil {
				return err
			}
		}
		return nil
	}
	for _, k := range kinds {
		if err := s.eachListed(ctx, k, visitPage); err != nil {
			return 0, err
		}
	}
	maps.DeleteFunc(pending, func(sub subject, _ state) bool { return !slices.Contains(kinds, sub.kind) })
	unlisted := slices.SortedFunc(maps.Keys(pending), func(a, b subject) int { return cmp.Compare(a.id, b.id) })
	for page := range slices.Chunk(unlisted, pageSize) {
		if err := visitPage(page); err != nil {
			return 0, err
		}
	}
	return unread, nil
}

func (s store) pendingFacts(ctx context.Context) (facts map[subject]state, unread int64, err error) {
	receipts, unread, err := s.backlog(ctx, maxBacklog)
	if err != nil {
		return nil, 0, err
	}
	facts = map[subject]state{}
	for page := range slices.Chunk(receipts, entriesAtOnce) {
		messages, err := s.redis.XRange(ctx, s.stream, page[0].entryID(), page[len(page)-1].entryID()).Result()
		if err != nil {
			return nil, 0, err
		}
		for _, m := range messages {
			for _, fact := range entryOf(m).read().facts {
				facts[fact.subject] = facts[fact.subject].merge(fact)
			}
		}
	}
	return facts, unread, nil
}

// eachListed pages by name, which no event changes, so none is seen twice.
func (s store) eachListed(ctx context.Context, k kind, visit func([]subject) error) error {
	prefix := subject{kind: k}.String()
	for after := prefix; ; {
		names, err := s.redis.ZRangeArgs(ctx, redis.ZRangeArgs{
			Key: s.listed, ByLex: true, Start: "(" + after, Stop: "(" + prefix + "~", Count: pageSize,
		}).Result()
		if err != nil || len(names) == 0 {
			return err
		}
		page := make([]subject, len(names))
		for i, name := range names {
			page[i] = subject{k, ref(strings.TrimPrefix(name, prefix))}
		}
		if err := visit(page); err != nil {
			return err
		}
		after = names[len(names)-1]
	}
}
