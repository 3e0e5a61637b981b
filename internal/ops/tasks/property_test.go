package tasks_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"stripe-provider/idem"
	"stripe-provider/internal/explain"
	"stripe-provider/internal/ops/tasks"
	"stripe-provider/internal/stripesim"
)

var seeds = flag.Uint64("seeds", 60, "how many random histories to play")

// history is what really happened to one charge, which the product is never told.
type history struct {
	shop
	*rand.Rand
	charge, dispute, disputeStatus string
	keys                           []string
	// Each request has an amount of its own, so a key with the same amount asks for it again.
	amountOf map[string]int64
	asked    []int64
	// got is what was paid for each request outside Stripe, and purpose the request of each refund.
	got     map[int64]int64
	purpose map[string]int64
	// excused requests had a task closed on purpose or lapse, or lost their refusal in a wipe.
	excused map[int64]bool
	solved  map[string]bool
	log     []string
}

// TestHistories requires that a customer who is owed money always has a task, and that
// a person who does exactly what a next step says never pays anyone twice.
func TestHistories(t *testing.T) {
	t.Parallel()
	n := *seeds
	if testing.Short() {
		n = 5
	}
	for seed := range n {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := &history{
				shop: openShop(t), Rand: rand.New(rand.NewPCG(seed, 22)),
				amountOf: map[string]int64{}, got: map[int64]int64{}, purpose: map[string]int64{}, excused: map[int64]bool{}, solved: map[string]bool{},
			}
			h.charge = h.Charge(stripesim.Charge{Amount: 10000, Status: pick(h, "succeeded", "succeeded", "pending")})
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("the history: %q", h.log)
				}
			})
			for range 25 {
				h.Advance(pick(h, 5*time.Minute, 5*time.Minute, 3*time.Hour, 2*day, 15*day))
				pick(h, h.ask, h.ask, h.ask, h.work, h.work, h.work, h.moveRefund, h.moveRefund, h.moveCharge, h.refundUnasked, h.talk, h.restart)()
				for _, key := range h.recorded() {
					h.Poll(key) // as the watcher would
				}
				h.Sweep()
				h.checkTasks()
			}
		})
	}
}

func pick[T any](h *history, options ...T) T { return options[h.IntN(len(options))] }

func (h *history) did(format string, args ...any) {
	h.log = append(h.log, fmt.Sprintf(format, args...))
}

func (h *history) recorded() (keys []string) {
	records, err := h.Ledger.Lookup(h.t.Context(), h.keys)
	h.Must(err)
	for _, r := range records {
		if r.State != "" {
			keys = append(keys, r.Key)
		}
	}
	return keys
}

func (h *history) disputeIs(status string) bool { return h.dispute != "" && h.disputeStatus == status }

// owed is what a request lacks, if every pending refund arrives.
func (h *history) owed(request int64) int64 {
	if h.Sim.Charge(h.charge).Status == "failed" || h.disputeIs("lost") {
		return 0
	}
	owed := request - h.got[request]
	for _, r := range h.Sim.Refunds(h.charge) {
		if r.Status != "failed" && h.purpose[r.ID] == request {
			owed -= r.Amount
		}
	}
	return owed
}

func (h *history) totalOwed() (sum int64) {
	for _, request := range h.asked {
		sum += h.owed(request)
	}
	return sum
}

func (h *history) ask() {
	request := pick[int64](h, 700, 1000, 1500)
	if slices.Contains(h.asked, request) && h.owed(request) < request {
		return // Chargeless does not ask again for what was paid
	}
	key := fmt.Sprintf("t:ticket:t%d:refund:a%[1]d", len(h.keys))
	h.Sim.SetNextRefundStatus(h.charge, pick(h, "succeeded", "succeeded", "pending"))
	pick(h, h.refuse, h.hold, func(key, charge string, amount int64) { h.Refund(key, charge, amount) })(key, h.charge, request)
	r := h.Poll(key)
	h.keys, h.amountOf[key], h.purpose[r.ProcessorRef] = append(h.keys, key), request, request
	if !slices.Contains(h.asked, request) {
		h.asked = append(h.asked, request)
	}
	h.did("%s asks for %d: %s %v", key, request, r.State, r.Refusal)
}

var payStep = regexp.MustCompile(`(Only if it is still owed, )?(?i:(refund)|pay the customer) (\d+)\.(\d\d) USD`)

// work has a person open any operation, and do exactly what its next step says.
func (h *history) work() {
	keys := h.recorded()
	if len(keys) == 0 {
		return
	}
	key := pick(h, keys...)
	told, request := h.page(key), h.amountOf[key]
	step := payStep.FindStringSubmatch(told.NextStep)
	h.did("%s says: %s", key, told.NextStep)
	if step == nil {
		return
	}
	pending := slices.ContainsFunc(h.Sim.Refunds(h.charge), func(r stripesim.Refund) bool { return r.Status != "failed" && r.Status != "succeeded" })
	if pending || h.disputeIs("needs_response") || h.Sim.Charge(h.charge).Status != "succeeded" {
		h.t.Fatalf("it says to pay while something is open: %+v", told.Explanation)
	}
	amount, _ := strconv.ParseInt(step[3]+step[4], 10, 64)
	conditional, inStripe := step[1] != "", step[2] != ""
	if conditional { // they find out, and so pay only what is owed
		amount = max(0, min(amount, h.owed(request), h.totalOwed()))
	}
	if conditional == told.SafeByHand || amount > h.totalOwed() {
		h.t.Fatalf("it has a person pay %d, and %d is owed: %+v", amount, h.totalOwed(), told.Explanation)
	}
	switch {
	case amount > 0 && inStripe:
		h.purpose[h.Sim.AddRefund(stripesim.Refund{Charge: h.charge, Amount: amount, Status: pick(h, "succeeded", "succeeded", "pending")})] = request
	case amount > 0:
		h.got[request] += amount
	}
	h.did("paid %d", amount)
	if told.NeedsPerson() && (!inStripe || amount == 0) {
		outcome := map[bool]explain.Outcome{true: explain.Done, false: explain.NotOwed}[amount > 0]
		h.Must(h.close(key, outcome))
		h.excused[request] = h.excused[request] || inStripe || h.owed(request) > 0
	}
}

// refundUnasked has someone refund what is owed in Stripe's Dashboard, without a look at the console.
func (h *history) refundUnasked() {
	if len(h.asked) == 0 || h.disputeIs("needs_response") || h.Sim.Charge(h.charge).Status != "succeeded" {
		return
	}
	request := pick(h, h.asked...)
	if amount := min(h.owed(request), h.totalOwed()) / pick[int64](h, 1, 1, 2); amount > 0 {
		h.purpose[h.Sim.AddRefund(stripesim.Refund{Charge: h.charge, Amount: amount, Status: "succeeded"})] = request
		h.did("refunded %d by hand for %d", amount, request)
	}
}

func (h *history) moveRefund() {
	live := slices.DeleteFunc(h.Sim.Refunds(h.charge), func(r stripesim.Refund) bool { return r.Status == "failed" })
	if len(live) > 0 {
		r, status := pick(h, live...), pick(h, "failed", "succeeded")
		h.Sim.SetRefundStatus(r.ID, status)
		h.did("the refund of %d is %s", r.Amount, status)
	}
}

func (h *history) moveCharge() {
	switch status := h.Sim.Charge(h.charge).Status; {
	case status == "pending":
		h.Sim.SettleCharge(h.charge, pick(h, "succeeded", "succeeded", "succeeded", "failed"))
	case status == "succeeded" && h.dispute == "" && h.IntN(2) == 0:
		h.dispute, h.disputeStatus = h.Sim.AddDispute(stripesim.Dispute{Charge: h.charge, Amount: 10000}), "needs_response"
	case h.disputeIs("needs_response"):
		h.disputeStatus = pick(h, "won", "won", "lost")
		h.Sim.SetDisputeStatus(h.dispute, h.disputeStatus)
	}
	h.did("the charge is %s, and its dispute %s", h.Sim.Charge(h.charge).Status, h.disputeStatus)
}

func (h *history) talk() {
	keys := h.recorded()
	if len(keys) == 0 {
		return
	}
	key, status := pick(h, keys...), pick(h, "solved", "solved", "open")
	h.Must(h.Actions.Note(h.t.Context(), ann, key, "looking into it"))
	h.setTicket(fmt.Sprint("t", slices.Index(h.keys, key)), status, "staff")
	h.solved[key] = status == "solved"
	h.did("the ticket of %s is %s", key, status)
}

func (h *history) restart() {
	h.Restart()
	if h.IntN(4) > 0 {
		return
	}
	h.Wipe()
	kept := h.recorded()
	for _, key := range h.keys {
		h.excused[h.amountOf[key]] = h.excused[h.amountOf[key]] || !slices.Contains(kept, key)
	}
	h.did("a wipe")
}

// checkTasks compares sums, since a refund counts toward the oldest task, whichever it was meant for.
func (h *history) checkTasks() {
	covered, open := map[int64]bool{}, h.open()
	records, err := h.Ledger.Lookup(h.t.Context(), h.keys)
	h.Must(err)
	for _, r := range records {
		judged := r.Refusal != nil && explain.AdviceOf(r).Judgement && (h.solved[r.Key] || h.Now().Sub(r.UpdatedAt) >= 14*day)
		i := slices.IndexFunc(open, func(t tasks.Task) bool { return t.Key == r.Key })
		covered[h.amountOf[r.Key]] = covered[h.amountOf[r.Key]] || judged || i >= 0
		twice := (r.State == idem.Succeeded || r.State == idem.Pending) && (h.disputeIs("needs_response") || h.disputeIs("lost"))
		if twice && (i < 0 || open[i].Kind() != explain.PaidTwice) {
			h.t.Fatalf("%s was refunded and disputed, and the tasks are %+v", r.Key, open)
		}
	}
	var inSight int64
	for _, request := range h.asked {
		if covered[request] || h.excused[request] {
			inSight += request
		}
	}
	if h.totalOwed() > inSight {
		h.t.Fatalf("%d is owed, and the tasks are %+v", h.totalOwed(), open)
	}
}
