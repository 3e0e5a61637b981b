package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"stripe-provider/contract"
	"stripe-provider/internal/server"
	"stripe-provider/internal/setup/caller"
	"stripe-provider/internal/stripesim"
	"stripe-provider/mapping"
)

// demo plays Chargeless's part. After its first error it does nothing more.
type demo struct {
	out        io.Writer
	cfg        server.Config
	parts      *server.Parts
	sim        *stripesim.Sim
	clock      *clock
	logLevel   *slog.LevelVar
	shop       shop
	redisURL   string
	chargeless caller.Client

	steps int
	err   error
}

func refundBody(charge string, amount int64) string {
	return refundBodyOf(charge, contract.Money{AmountMinor: amount, Currency: "USD"}, "service_issue")
}

func refundBodyOf(charge string, m contract.Money, reason string) string {
	return fmt.Sprintf(`{"transaction_ref":%q,"amount":{"amount_minor":%d,"currency":%q},"reason":%q,"dry_run":false}`, charge, m.AmountMinor, m.Currency, reason)
}

const cancelBody = `{"at_period_end":true,"reason":"forgot_to_cancel","dry_run":false}`

func (d *demo) tell(ctx context.Context) {
	s := d.shop
	fmt.Fprintln(d.out, "stripe-provider is serving a simulated coffee roaster. Each request below is signed as Chargeless signs it.")

	d.step("A customer writes in about a chipped grinder. Find them by their email, which Stripe holds in different capitals.")
	d.call(ctx, http.MethodPost, "/v1/customers/search", "", `{"email":"ann@example.com"}`, http.StatusOK)

	d.step("Read the customer, and the charge.")
	d.call(ctx, http.MethodGet, "/v1/customers/"+s.subscriber, "", "", http.StatusOK)
	d.call(ctx, http.MethodGet, "/v1/transactions/"+s.order, "", "", http.StatusOK)

	d.step("Refund 15.00 USD.")
	refund := d.call(ctx, http.MethodPost, "/v1/refunds", "demo:refund:1", refundBody(s.order, 1500), http.StatusOK)
	d.showRefunds()

	d.step("Send the same key again, as after a timeout. The answer is the same, and no more money moves.")
	d.call(ctx, http.MethodPost, "/v1/refunds", "demo:refund:1", refundBody(s.order, 1500), http.StatusOK)
	d.showRefunds()

	d.step("Ask under a new key for more than is left. It is refused for good.")
	d.call(ctx, http.MethodPost, "/v1/refunds", "demo:refund:2", refundBody(s.order, 4000), http.StatusUnprocessableEntity)
	d.showRefunds()

	d.step("Cancel their subscription at the end of its period.")
	d.call(ctx, http.MethodPost, "/v1/subscriptions/"+s.subscription+"/cancel", "demo:cancel:1", cancelBody, http.StatusOK)
	sub := d.sim.Subscription(s.subscription)
	fmt.Fprintf(d.out, "   Stripe holds: %s, cancel_at_period_end=%t, ending %s, comment %q\n",
		sub.Status, sub.CancelAtPeriodEnd, sub.CancelAt.Format(time.DateOnly), sub.Comment)

	var result contract.RefundResult
	if d.err == nil && json.Unmarshal(refund, &result) == nil && result.RefundRef != nil {
		d.step("Chargeless reports what it did, and hands another ticket to the team.")
		d.sendEvents(ctx, result)
		d.step("Do Chargeless, the ledger and Stripe agree?")
		d.reconcile(ctx)
	}
	d.tellOfATask(ctx)
}

func (d *demo) tellOfATask(ctx context.Context) {
	const key = "demo:refund:3"
	charge := d.sim.AddCharge(stripesim.Charge{Amount: 2400, Transfer: true, Customer: d.sim.AddCustomer(stripesim.Customer{Email: "noor@example.com"})})
	show := func() {
		found, err := d.parts.Finder.Operation(ctx, key)
		d.err = cmp.Or(d.err, err)
		for _, s := range found.Operations {
			fmt.Fprintf(d.out, "   %s. Task: %s. Next step: %s\n", s.Headline, cmp.Or(s.Kind, "closed"), s.NextStep)
		}
	}
	d.step("A guard refuses a refund that needs a person's decision. It becomes a task.")
	d.call(ctx, http.MethodPost, "/v1/refunds", key, refundBody(charge, 2400), http.StatusUnprocessableEntity)
	show()
	d.step("Someone refunds it in Stripe's Dashboard, and the task closes itself.")
	d.sim.AddRefund(stripesim.Refund{Charge: charge})
	show()
}

func (d *demo) step(title string) {
	d.steps++
	fmt.Fprintf(d.out, "\n%d. %s\n", d.steps, title)
}

func (d *demo) call(ctx context.Context, method, path, key, body string, want int) []byte {
	if d.err != nil {
		return nil
	}
	answer, err := d.chargeless.Do(ctx, caller.Request{Method: method, Path: path, Key: key, Body: []byte(body)})
	d.err = err
	if err == nil && answer.Status != want {
		d.err = fmt.Errorf("%s %s answered %d, not %d", method, path, answer.Status, want)
	}
	if key != "" {
		path += "  (Idempotency-Key: " + key + ")"
	}
	fmt.Fprintf(d.out, "   → %s %s\n", method, path)
	if body != "" {
		fmt.Fprintf(d.out, "     %s\n", body)
	}
	fmt.Fprintf(d.out, "   ← %d %s\n", answer.Status, answer.Body)
	return answer.Body
}

func (d *demo) showRefunds() {
	var held []string
	for _, r := range d.sim.Refunds(d.shop.order) {
		amount := mapping.FormatMoney(contract.Money{AmountMinor: r.Amount, Currency: "USD"})
		held = append(held, fmt.Sprintf("%s for %s, %s, stamped %s", r.ID, amount, r.Status, r.Metadata["chargeless_key"]))
	}
	fmt.Fprintf(d.out, "   Stripe holds %d refund: %s\n", len(held), strings.Join(held, "; "))
}

func (d *demo) invite(running *server.Server) {
	s, sp := d.shop, "  go run ./cmd/stripe-provider"
	var limits []string
	for _, currency := range d.cfg.Adapter.Currencies {
		limits = append(limits, fmt.Sprint(currency, ":", dailyLimits[currency]))
	}
	fmt.Fprintf(d.out, "\nYour turn. In another terminal:\n\n"+
		"  export STRIPE_API_KEY=%[1]s SEED_KEY=%[1]s STRIPE_API_BASE=%s STRIPE_RATE_LIMIT=0 SIGNING_SECRET=%s EVENTS_SECRET=%s "+
		"REDIS_URL=%s PUBLIC_URL=%s ATTRIBUTE_KEYS=segment REFUND_DAILY_LIMIT=%s\n\n",
		apiKey, d.cfg.Account.BaseURL, signingSecret, eventsSecret, d.redisURL, d.chargeless.BaseURL, strings.Join(limits, ","))
	fmt.Fprintf(d.out, "%[1]s find ann@example.com\n%[1]s tasks list\n%[1]s report\n", sp)
	fmt.Fprintf(d.out, "%s call GET /v1/customers/%s/transactions\n", sp, s.other)
	fmt.Fprintf(d.out, "%s call POST /v1/customers/search '{\"order_ref\":\"ord_1038\"}'\n", sp)
	fmt.Fprintf(d.out, "%s call POST /v1/refunds --key mine-1 '%s'\n", sp, refundBody(s.otherOrder, 2000))
	fmt.Fprintf(d.out, "%s call POST /v1/refunds --key mine-2 '%s'  # a customer on hold\n", sp, refundBody(s.heldOrder, 500))
	fmt.Fprintf(d.out, "%s operations show mine-1\n", sp)
	fmt.Fprintf(d.out, "%s events list --open\n", sp)
	fmt.Fprintf(d.out, "%[1]s doctor\n%[1]s survey\n  STRIPE_API_KEY=$SEED_KEY %[2]s check --sandbox --seed\n", sp, strings.TrimSpace(sp))
	fmt.Fprintf(d.out, "\nThe console is at http://%s/. Sign in as %s, with the password %s\n"+
		"It has a month of this shop's refunds, and a few tasks. Search for ann@example.com, or for case 482.\n",
		running.ConsoleAddr, consoleName, consolePassword)
	fmt.Fprintf(d.out, "\nServing on %s, with metrics on http://%s/metrics. Ctrl-C stops it.\n", d.chargeless.BaseURL, running.AdminAddr)
}
