package lookup

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"stripe-provider/contract"
	"stripe-provider/internal/explain"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit/shoptest"
)

type shop struct {
	*shoptest.Shop
	*Finder
	t *testing.T
}

func openShop(t *testing.T) shop {
	t.Helper()
	return shopOf(t, shoptest.Open(t))
}

func shopOf(t *testing.T, s *shoptest.Shop) shop {
	return shop{s, New(Config{Ledger: s.Ledger, Inbox: s.Inbox, Actions: s.Actions, Tasks: s.Tasks, Account: s.Account, Mapping: s.Mapping}), t}
}

func (s shop) find(text string) Result {
	s.t.Helper()
	result, err := s.Find(s.t.Context(), text)
	if err != nil {
		s.t.Fatalf("%q: %v", text, err)
	}
	return result
}

// wantKeys checks that text finds those keys and no other, in a complete search.
func (s shop) wantKeys(text string, want ...string) Result {
	s.t.Helper()
	result := s.find(text)
	var got []string
	for _, story := range result.Operations {
		got = append(got, story.Key)
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) || len(result.Gaps) > 0 {
		s.t.Errorf("%q: got %q with the gaps %q, want %q", text, got, result.Gaps, want)
	}
	return result
}

func (s shop) printed(text string) string {
	s.t.Helper()
	var out strings.Builder
	if err := s.find(text).WriteText(&out); err != nil {
		s.t.Fatal(err)
	}
	return out.String()
}

// bury adds more refunds and events than a search reads directly.
func (s shop) bury(n int) {
	s.t.Helper()
	for i := range n {
		s.Advance(time.Millisecond)
		now, id := contract.TimeOf(s.Shop.Now()), fmt.Sprint(s.Shop.Now().UnixNano(), "x", i)
		if _, err := s.Machine.Observe(s.t.Context(), contract.Effect{
			Key: "filler-" + id, Ref: "re_" + id, Status: contract.StatusSucceeded, CreatedAt: now, EffectiveAt: now,
			Request: contract.Mutation{Kind: contract.KindRefund, TargetRef: "ch_" + id, Amount: contract.Money{AmountMinor: 1, Currency: "CHF"}},
		}); err != nil {
			s.t.Fatal(err)
		}
	}
}

const (
	ticket      = "0199e2c4-5b6a-7c8d-9e0f-a1b2c3d4e5f6"
	otherTicket = "0199e2c4-0000-7c8d-9e0f-a1b2c3d4e5f6"
	paidKey     = "tenant:ticket:" + ticket + ":refund:1"
	cancelKey   = "tenant:ticket:" + ticket + ":cancel_subscription:2"
	refusedKey  = "tenant:ticket:" + otherTicket + ":refund:3"
)

func TestFind_ByEverythingThatSupportHas(t *testing.T) {
	t.Parallel()
	for name, newer := range map[string]int{"among the newest": 0, "through the index": directRead + 20} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := openShop(t)
			ann := s.Sim.AddCustomer(stripesim.Customer{Email: "Ann@Example.com", Created: s.Shop.Now().Add(-day)})
			charge, sub := s.Charge(stripesim.Charge{Customer: ann, Metadata: map[string]string{"order_id": "ord_1042"}}), s.Sim.AddSubscription(stripesim.Subscription{Customer: ann})
			paid := s.Refund(paidKey, charge, 1500, "ZD-9001")
			s.Cancel(cancelKey, sub)
			s.Refund(refusedKey, charge, 4000, "77")
			s.cfg.Mapping.GuestsByEmail = true
			firstOrder := s.Sim.AddGuestOrder("guest@example.com", stripesim.Charge{})
			s.Refund("guest", s.Sim.AddGuestOrder("guest@example.com", stripesim.Charge{}), 100)
			s.Refund("With a space/and?", s.Charge(stripesim.Charge{}), 100)
			const executed = `{"action_id":"a%d","action_type":%q,"target":{"provider_id":%q,"public_ref":%q},"provider_operation_id":%q,"case":{"number":%[1]d},"ticket_id":"` + ticket + `"}`
			s.Deliver("action.executed", executed, 482, "refund", charge, "PAY-7K3F9QS", paid.ProcessorRef)
			s.Deliver("action.executed", executed, 483, "cancel_subscription", sub, "SUB-2M8", "")
			s.Deliver("action.failed", `{"action":{"id":"a3","type":"refund"},"case":{"number":484},"ticket_id":%q,"ticket":{"number":57}}`, otherTicket)
			s.Deliver("action.failed", `{"action":{"id":"a4","type":"refund"},"case":{"number":57}}`)
			s.bury(newer)
			for range newer {
				s.Deliver("ping", `{}`)
			}

			for text, want := range map[string][]string{
				paidKey:                             {paidKey},
				"\u00a0" + paidKey + " \n":          {paidKey},
				paidKey[:20] + "\n " + paidKey[20:]: {paidKey},
				" With a space/and? ":               {"With a space/and?"},
				charge:                              {paidKey, refusedKey},
				`"` + paid.ProcessorRef + `",`:      {paidKey},
				sub:                                 {cancelKey},
				ann:                                 {paidKey, cancelKey, refusedKey},
				" aNN@example.COM ":                 {paidKey, cancelKey, refusedKey},
				"Ann Lee <ann@example.com>":         {paidKey, cancelKey, refusedKey},
				"Guest@example.com":                 {"guest"},
				strings.ToUpper(ticket):             {paidKey, cancelKey},
				"guest." + firstOrder:               {"guest"},
				s.Sim.Charge(charge).PaymentIntent:  {paidKey, refusedKey},
				"pi_none":                           nil,
				"zd-9001":                           {paidKey},
				"Ticket #77":                        {refusedKey},
				"482":                               {paidKey},
				"case #483":                         {cancelKey},
				"484":                               {refusedKey},
				"#57":                               {refusedKey},
				"case 57":                           nil,
				"pay- 7k3f9qs":                      {paidKey, refusedKey},
				"SUB-2M8":                           {cancelKey},
				"48":                                nil,
				"nobody@example.com":                nil,
				`"or"@\`:                            nil,
				"Ticket: 77":                        {refusedKey},
				"(PAY–7K3F9QS)":                     {paidKey, refusedKey},
				"<ann@example.com>":                 {paidKey, cancelKey, refusedKey},
				"Email: “ann@example.com”.":         {paidKey, cancelKey, refusedKey},
				"Case no. ４８２":                      {paidKey},
				"ord_1042":                          {paidKey, refusedKey},
				"Order #ORD_1042":                   {paidKey, refusedKey},
				"ticket ord_1042":                   nil,
				"order 482":                         nil,
				"cus_none":                          nil,
			} {
				s.wantKeys(text, want...)
			}
			if got := s.find("57").Events; len(got) != 2 {
				t.Errorf("57 is a ticket and a case, and found %+v", got)
			}
			page, err := s.Operation(t.Context(), paidKey)
			if err != nil || len(page.Events) != 1 || page.Events[0].About() != "case 482, PAY-7K3F9QS" {
				t.Errorf("the refund's events: %+v, %v", page.Events, err)
			}
		})
	}
}

func TestFind_RejectsTextThatNamesNothing(t *testing.T) {
	t.Parallel()
	for _, text := range []string{"", " \u200b", "#", strings.Repeat("x", maxQuery+1)} {
		if _, err := openShop(t).Find(t.Context(), text); !errors.Is(err, ErrQuery) {
			t.Errorf("%.10q: got %v", text, err)
		}
	}
}

func TestFind_SaysNothingFoundOnlyIfEverySourceWasAsked(t *testing.T) {
	t.Parallel()
	s := openShop(t)
	want := func(text, says string) {
		t.Helper()
		if got := s.printed(text); !strings.Contains(got, says) || says != "Nothing found" && strings.Contains(got, "Nothing found") {
			t.Errorf("%s: want %q in:\n%s", text, says, got)
		}
	}
	want("ann@example.com", "Nothing found")

	s.Sim.FailNext(1, http.MethodGet, "/v1/customers/search", stripesim.BadGateway())
	want("ann@example.com", "Stripe could not be asked for the customers")

	s.Refund("future", s.Charge(stripesim.Charge{}), 100)
	s.redis.HSet(t.Context(), "{shop}:op:future", "format", "99")
	want("ch_none", "cannot be read by this release")

	s.redis.FlushAll(t.Context())
	want("ch_none", "being rebuilt")

	s.Redis().Kill()
	want("ch_none", "Redis cannot be reached")
	want("ch_none", "https://dashboard.stripe.com/test/payments/ch_none")
}

func TestFind_NothingFoundSaysHowFarItReaches(t *testing.T) {
	t.Parallel()
	s := openShop(t)
	want := func(text, says string, said bool) {
		t.Helper()
		if got := s.printed(text); !strings.HasPrefix(got, "Nothing found.") || strings.Contains(got, says) != said {
			t.Errorf("%s: want %q (%t) in:\n%s", text, says, said, got)
		}
	}
	charge := s.Sim.AddGuestOrder("Ann@Example.com", stripesim.Charge{})
	s.Refund("k", charge, 100)
	want("bob@example.com", "only if they paid through Checkout", true)
	s.wantKeys("ann@example.com", "k")
	want("PAY-7K3F9QS", "None are held", true)
	if got := s.wantKeys("Ann@Example.com", "k"); got.Reach != nil {
		t.Errorf("a match came with %q", got.Reach)
	}

	s.Advance(45 * day)
	s.Wipe()
	s.Deliver("ping", `{}`)
	status, err := s.ledger.Status(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	want(charge, "no earlier refusals, and reaches back to "+explain.When(status.RebuiltAt.Add(-30*day))+" for refunds and cancellations. The report", true)
	want(charge, "events", false)
	want("case 482", "Those from before "+explain.When(status.RebuiltAt), true)

	s.Advance(s.Ledger.Config().Retention + day)
	s.cfg.Mapping.GuestCharges = false
	want("ann@example.com", "for 90 days. The report has older refunds.", true)
	want("ann@example.com", "Checkout", false)
}

func TestFind_ShowsOnlyTheNewestOfManyAndSaysSo(t *testing.T) {
	t.Parallel()
	s := openShop(t)
	charge := s.Charge(stripesim.Charge{})
	for i := range maxStories + 1 {
		s.Advance(time.Second)
		s.Refund(fmt.Sprint("k", i), charge, 1)
	}
	s.Sim.ResetRequests()
	if got := s.find(charge); !got.More || len(got.Operations) != maxStories || got.Operations[0].Key != fmt.Sprint("k", maxStories) {
		t.Errorf("got %d, more: %t", len(got.Operations), got.More)
	}
	if calls := s.Sim.Requests(); len(calls) != 2 { // the charge, and its refunds
		t.Errorf("one charge cost %d calls to Stripe", len(calls))
	}
}

func TestFind_NamesAndLabelsEachReadingOfANumber(t *testing.T) {
	t.Parallel()
	s := openShop(t)
	chargeOf := func(email string, c stripesim.Charge) string {
		c.Customer = s.Sim.AddCustomer(stripesim.Customer{Email: email})
		return s.Charge(c)
	}
	s.Refund(refusedKey, chargeOf("ann@example.com", stripesim.Charge{Transfer: true, Metadata: map[string]string{"order_id": "A-1"}}), 100)
	s.Deliver("action.failed", `{"action":{"id":"3","type":"refund","reason_code":"duplicate","failure":"The provider refused it."},"case":{"number":484},"ticket_id":%q,"ticket":{"number":57}}`, otherTicket)
	s.Advance(time.Minute)
	paid := s.Refund(paidKey, chargeOf("stranger@example.com", stripesim.Charge{}), 100)
	s.Deliver("action.executed", `{"action_id":"1","action_type":"refund","target":{"provider_id":%q},"provider_operation_id":%q,"case":{"number":57}}`, paid.Request.TargetRef, paid.ProcessorRef)

	var got []string
	for _, group := range s.find("57").Groups() {
		for _, story := range group.Operations {
			got = append(got, fmt.Sprint(group.Matched, ": ", story.Who(), "; ", story.About(), "; ", story.Verdict))
		}
	}
	if want := []string{"case 57: stranger@example.com; case 57; yes", "ticket 57: ann@example.com; order A-1, case 484, ticket 57; no"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if text := s.printed("57"); !strings.Contains(text, "Found by ticket 57:") || !strings.Contains(text, "refund: The provider refused it. The customer's reason for asking: duplicate.") {
		t.Errorf("got:\n%s", text)
	}
	if stored := s.redis.Get(t.Context(), "{shop}:tasks:of:refund:"+s.find(refusedKey).Operations[0].TargetRef).Val(); stored == "" || strings.Contains(stored, "example.com") {
		t.Errorf("the task is stored as %q", stored)
	}
}

func TestFind_APublicRefGivesEveryOperationOfItsPaymentAndNoOther(t *testing.T) {
	t.Parallel()
	const failed = `{"action":{"id":%q,"type":"refund","target_public_ref":%q},"case":{"number":1,"transaction_public_ref":"PAY-PAID"},"ticket_id":"` + ticket + `"}`
	for name, c := range map[string]struct{ key, action string }{
		"joined on the action": {"tenant:ticket:" + ticket + ":refund:a2", "a2"},
		"joined on the ticket": {"tenant:ticket:" + ticket + ":refund:a2", "another-id"},
		"under a chat's key":   {"tenant:chat:c1:refund:a2", "a2"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := openShop(t)
			refused := s.Charge(stripesim.Charge{Transfer: true})
			paid := s.Refund(paidKey, s.Charge(stripesim.Charge{}), 100)
			s.Refund(c.key, refused, 100)
			s.Refund("no event yet", refused, 200)
			s.Deliver("action.executed", `{"action_id":"1","action_type":"refund","target":{"provider_id":%q,"public_ref":"PAY-PAID"},"provider_operation_id":%q,"ticket_id":%q}`,
				paid.Request.TargetRef, paid.ProcessorRef, ticket)
			s.Deliver("action.failed", failed, c.action, "PAY-REFUSED")
			s.Deliver("handoff.requested", failed, "a9", "PAY-NEVERSENT")
			s.bury(directRead + 20)
			s.wantKeys("PAY-REFUSED", c.key, "no event yet")
			s.wantKeys("PAY-PAID", paidKey)
			s.wantKeys("PAY-NEVERSENT")
		})
	}
}

func TestFind_NothingFoundSaysThatTheCustomerExists(t *testing.T) {
	t.Parallel()
	s := openShop(t)
	s.Sim.AddCustomer(stripesim.Customer{Email: "ann@example.com"})
	for email, exists := range map[string]bool{"ann@example.com": true, "bob@example.com": false} {
		if got := s.printed(email); !strings.Contains(got, Searchable) || strings.Contains(got, "Stripe has this customer") != exists {
			t.Errorf("%s:\n%s", email, got)
		}
	}
}
