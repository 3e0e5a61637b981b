package explain_test

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/alert"
	"stripe-provider/internal/explain"
	"stripe-provider/internal/ops/lookup"
	"stripe-provider/internal/ops/reconcile"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit/shoptest"
)

const window = 15 * time.Minute

// surfaces is what each surface says of the key K. One that is silent says "".
type surfaces struct {
	story                      lookup.Story
	alert, overview, reconcile string
}

type shop struct {
	*shoptest.Shop
	t    *testing.T
	kind contract.Kind
}

func eachKind(t *testing.T, name string, test func(shop)) {
	for _, kind := range []contract.Kind{contract.KindRefund, contract.KindCancel} {
		t.Run(name+"/"+string(kind), func(t *testing.T) {
			t.Parallel()
			test(shop{shoptest.Open(t), t, kind})
		})
	}
}

// ask leaves K in doubt, with a request that never reached Stripe.
func (s shop) ask() idem.Record {
	s.Sim.FailNext(1, http.MethodPost, "/v1/", stripesim.BadGateway())
	if s.kind == contract.KindRefund {
		return s.Refund("K", s.Charge(stripesim.Charge{}), 100)
	}
	return s.Cancel("K", s.Sim.AddSubscription(stripesim.Subscription{Customer: s.Sim.AddCustomer(stripesim.Customer{})}))
}

// plant edits K's stored record: it adds JSON to its document, and sets fields.
func (s shop) plant(document string, fields ...any) {
	client, name := s.Ledger.Config().Redis, "{shop}:op:K"
	stored := client.HGet(s.t.Context(), name, "document").Val()
	s.Must(client.HSet(s.t.Context(), name, append(fields, "document", "{"+document+stored[1:])...).Err())
}

func (s shop) read(change idem.Change) (idem.Record, surfaces) {
	s.t.Helper()
	ctx, notes := s.t.Context(), s.Actions
	r, err := s.Ledger.Get(ctx, "K")
	s.Must(err)
	finder := lookup.New(lookup.Config{Ledger: s.Ledger, Inbox: s.Inbox, Actions: s.Actions, Tasks: s.Tasks, Account: s.Account, Mapping: s.Mapping})
	found, err := finder.Operation(ctx, "K")
	s.Must(err)
	said := surfaces{story: found.Operations[0]}
	if a, raised := alert.OfChange(change, r, s.Now()); raised {
		said.alert = a.Text
	}
	s.Follow()
	overview, err := finder.Overview(ctx)
	s.Must(err)
	for _, task := range overview.Tasks.Pressing {
		said.overview += task.Problem
	}
	report, err := reconcile.Run(ctx, reconcile.Config{
		Stripe: s.Account.Client(), Machine: s.Machine, Inbox: s.Inbox, Notes: notes, Since: s.Ago(30 * 24 * time.Hour), Now: s.Now(),
	})
	s.Must(err)
	for _, f := range report.Findings {
		said.reconcile += f.NextStep
	}
	return r, said
}

// wantAgreement requires that the surfaces that read only the ledger speak when the
// story needs a person and not otherwise, and that they all give one step.
func (s shop) wantAgreement(said surfaces, step string) {
	s.t.Helper()
	if said.overview != said.story.Problem {
		s.t.Errorf("the overview says %q; the story is %+v", said.overview, said.story.Explanation)
	}
	for name, text := range map[string]string{"the alert": said.alert, "reconcile": said.reconcile} {
		// Chargeless itself tells staff of a guard.
		if speaks := text != ""; speaks != (said.story.NeedsPerson() && said.story.Kind != explain.Refused) || speaks && !strings.Contains(text, step) {
			s.t.Errorf("%s says %q, want %q; the story is %+v", name, text, step, said.story.Explanation)
		}
	}
	byHand := regexp.MustCompile(`(?i)safe to finish by hand|(refund|cancel) (it|a rounded amount|[\d.]+ USD) by hand|pay the customer`)
	if next := said.story.NextStep; said.story.SafeByHand && strings.Contains(next, "Do not") {
		s.t.Errorf("it is safe by hand, and the story says: %s", next)
	}
	if s.kind == contract.KindRefund && byHand.MatchString(said.alert+said.overview+said.reconcile) {
		s.t.Errorf("without a read of Stripe, a step says to pay: %+v", said)
	}
}

func TestSurfacesAgreeOnEverySituation(t *testing.T) {
	t.Parallel()
	const halted = `"halted":true,`
	plants := map[idem.Situation]struct {
		only     contract.Kind
		age      time.Duration
		document string
		fields   []any
	}{
		idem.Unanswered:            {},
		idem.RefundGuarded:         {only: contract.KindRefund, fields: []any{"stopped_by", "merchant_hold"}},
		idem.AwaitingFence:         {only: contract.KindRefund, age: window},
		idem.AwaitingResend:        {only: contract.KindCancel, age: 2 * window},
		idem.ResendUnanswered:      {only: contract.KindCancel, age: 2 * time.Hour},
		idem.CancellationGuarded:   {only: contract.KindCancel, fields: []any{"stopped_by", "merchant_hold"}},
		idem.CancellationCameFirst: {only: contract.KindCancel, fields: []any{"fences", 1, "key_used", 1}},
		idem.SendCameFirst:         {document: halted, fields: []any{"fences", 1, "key_used", 1}},
		idem.TargetMissing:         {fields: []any{"stopped_by", "x_not_found"}},
		idem.OtherParameters:       {document: halted},
		idem.FenceMayHold:          {document: halted, fields: []any{"fences", 1}},
		idem.AwaitingApproval:      {document: halted, fields: []any{"awaits_approval", 1}},
		idem.OutOfTries:            {age: 24 * time.Hour},
	}
	for _, situation := range idem.Situations() {
		plant := plants[situation]
		eachKind(t, string(situation), func(s shop) {
			s.ask()
			s.plant(plant.document, plant.fields...)
			s.Advance(plant.age)
			change := idem.Moved
			if situation.NeedsPerson() {
				change = idem.Stuck
			}
			r, said := s.read(change)
			if reached := r.Situation() == situation; reached != (plant.only == "" || plant.only == s.kind) {
				s.t.Fatalf("the key is %s", r.Situation())
			} else if !reached {
				return
			}
			s.wantAgreement(said, said.story.NextStep)
			safe := s.kind == contract.KindCancel && r.Stuck() && situation != idem.AwaitingApproval
			if e := said.story; e.NeedsPerson() != r.Stuck() || e.SafeByHand != safe || strings.Contains(e.NextStep, "Do not repeat") == safe {
				s.t.Errorf("the story is %+v", e.Explanation)
			}
		})
	}
}

func TestSurfacesAgreeOnEveryRefusal(t *testing.T) {
	t.Parallel()
	eachKind(t, "refused", func(s shop) {
		s.ask()
		client := s.Ledger.Config().Redis
		unrefused := client.HGet(s.t.Context(), "{shop}:op:K", "document").Val()
		s.Must(client.ZRem(s.t.Context(), "{shop}:state:sent", "K").Err())
		s.Must(client.ZAdd(s.t.Context(), "{shop}:state:refused", redis.Z{Score: float64(s.Now().UnixMilli()), Member: "K"}).Err())
		for _, code := range append(explain.Codes(), contract.StripeRejection("charge_disputed"), "x_of_a_later_release") {
			s.Must(client.HSet(s.t.Context(), "{shop}:op:K", "document", unrefused).Err())
			s.plant(fmt.Sprintf(`"code":%q,"message":"No.",`, code), "state", "refused")
			r, said := s.read(idem.Moved)
			s.wantAgreement(said, explain.Operation(explain.Facts{Record: r, Now: s.Now()}).NextStep)
			advice := explain.AdviceFor(code)
			if e := said.story; e.Verdict != explain.No || e.NeedsPerson() == code.IsStateRefusal() || !strings.HasPrefix(e.NextStep, advice.First) ||
				!strings.Contains(e.NextStep, cmp.Or(advice.Instead, "by hand")) || s.kind == contract.KindRefund && advice.Judgement && e.SafeByHand {
				s.t.Errorf("%s: the story is %+v", code, e.Explanation)
			}
		}
	})
}

func TestSurfacesAgreeOnARefundThatFailed(t *testing.T) {
	t.Parallel()
	for _, began := range []string{"pending", "succeeded"} {
		s := shop{shoptest.Open(t), t, contract.KindRefund}
		refund := s.Refund("K", s.Charge(stripesim.Charge{RefundStatus: began}), 100).ProcessorRef
		s.Advance(2 * contract.PollingPeriod)
		s.Sim.SetRefundStatus(refund, "failed")
		s.Poll("K")
		_, said := s.read(idem.Moved)
		s.wantAgreement(said, explain.CheckBeforePaying)
		if e := said.story; !e.NeedsPerson() || !strings.Contains(e.NextStep, "Pay the customer 1.00 USD another way") {
			t.Errorf("the story is %+v", e.Explanation)
		}
	}
}

func TestSurfacesAgreeOnACancellationThatAHoldStops(t *testing.T) {
	t.Parallel()
	s := shop{shoptest.Open(t), t, contract.KindCancel}
	changes := make(chan idem.Change, 10)
	customer := s.Sim.Subscription(s.ask().Request.TargetRef).Customer
	s.Notify = func(c idem.Change, _ idem.Record) { changes <- c }
	s.Sim.SetCustomerMetadata(customer, map[string]string{"chargeless_hold": "true"})
	s.Advance(30 * time.Second)
	s.Poll("K")
	if len(changes) != 1 {
		t.Fatalf("the ledger told of %d changes", len(changes))
	}
	_, said := s.read(<-changes)
	s.wantAgreement(said, "It is safe to finish by hand")
	if !said.story.NeedsPerson() || !said.story.SafeByHand {
		t.Errorf("the story is %+v", said.story.Explanation)
	}
}
