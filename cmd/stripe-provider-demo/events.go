package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"stripe-provider/contract"
	"stripe-provider/internal/ops/reconcile"
	"stripe-provider/internal/setup/caller"
)

// outcome is a refund or a cancellation, as Chargeless reports it.
type outcome struct {
	kind           contract.Kind
	target, refund string
	amount         *contract.Money
	number         int // of its case
	action, ref    string
}

func (d *demo) announce(ctx context.Context, eventType string, o outcome) {
	orNull := func(text string) string {
		if text == "" {
			return "null"
		}
		return strconv.Quote(text)
	}
	amount, _ := json.Marshal(o.amount) // two plain fields, or null
	now := d.clock.now().UTC().Format(time.RFC3339)
	var reversed string
	if eventType == "refund.reversed" {
		reversed = fmt.Sprintf(`,"reversed_at":%q`, now)
	}
	d.deliver(ctx, eventType, fmt.Sprintf(`{"action_id":%q,"action_type":%q,"status":"executed","amount":%s,`+
		`"target":{"provider_id":%q,"public_ref":%s},"provider_operation_id":%s,"case":{"number":%d},"executed_at":%q,"revised_from_failed":false%s}`,
		cmp.Or(o.action, caller.NewID()), o.kind, amount, o.target, orNull(o.ref), orNull(o.refund), o.number, now, reversed))
}

func (d *demo) sendEvents(ctx context.Context, refund contract.RefundResult) {
	d.announce(ctx, "action.executed", outcome{
		kind: contract.KindRefund, target: refund.TransactionRef, refund: *refund.RefundRef, amount: &refund.Amount, number: 482, ref: "PAY-7K3F9QS",
	})
	d.announce(ctx, "action.executed", outcome{kind: contract.KindCancel, target: d.shop.subscription, number: 483})
	d.deliver(ctx, "ticket.handed_to_team", fmt.Sprintf(`{"ticket_id":%q,"reason":"customer_requested",`+
		`"thread_excerpt":[{"author":"customer","text":"Could someone call us about wholesale prices?"}],`+
		`"ticket":{"number":57,"subject":"Wholesale","channel":"email","requester_email":"cafe@example.net"}}`, caller.NewID()))
}

func (d *demo) deliver(ctx context.Context, eventType, data string) {
	if d.err != nil {
		return
	}
	body, err := json.Marshal(contract.Event{ID: caller.NewID(), Type: eventType, CreatedAt: d.clock.now().UTC(), Data: json.RawMessage(data)})
	d.err = err
	if err != nil {
		return
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, d.chargeless.BaseURL+"/webhooks/chargeless", bytes.NewReader(body))
	d.err = err
	if err != nil {
		return
	}
	contract.SignEvent(request.Header, body, eventsSecret, time.Now())
	answer, err := d.chargeless.Send(request)
	d.err = err
	if err == nil && answer.Status != http.StatusOK {
		d.err = fmt.Errorf("%s was answered %d", eventType, answer.Status)
	}
	fmt.Fprintf(d.out, "   → POST /webhooks/chargeless  %s\n   ← %d\n", eventType, answer.Status)
}

func (d *demo) reconcile(ctx context.Context) {
	if d.err != nil {
		return
	}
	report, err := reconcile.Run(ctx, d.parts.Reconciliation(time.Now().Add(-day), time.Now()))
	d.err = err
	if err != nil {
		return
	}
	var table strings.Builder
	d.err = report.WriteTable(&table)
	for line := range strings.Lines(table.String()) {
		fmt.Fprintln(d.out, strings.TrimRight("   "+line, " \n"))
	}
}
