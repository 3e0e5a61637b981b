package mapping

import (
	"bytes"
	"encoding/json"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
)

func TestMain(m *testing.M) {
	// A fixed seed, unless RAPID_SEED or -rapid.seed gives another.
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("1")
	}
	os.Exit(m.Run())
}

var testNow = time.Date(2026, 10, 15, 9, 0, 0, 0, time.UTC)

func wantEqual[T any](t *testing.T, name string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", name, diff)
	}
}

// fixture is a file of testdata/stripe-fixtures, whose README explains it.
type fixture struct {
	About     string
	Options   Options
	Witnessed Witnessed
	Stripe    struct {
		Payment
		Customer     *stripe.Customer
		Payments     []Payment
		Subscription *stripe.Subscription
		Invoices     []*stripe.Invoice
	}
	Want any
	Asks []struct {
		Amount      contract.Money
		AtPeriodEnd bool `json:"at_period_end"`
		outcome
	}
}

type outcome struct {
	Refusal contract.Code
	Sends   []string
}

func (f fixture) read(folder string) (any, error) {
	switch o, s := f.Options, f.Stripe; folder {
	case "transactions":
		return o.Transaction(s.Payment, f.Witnessed)
	case "subscriptions":
		return o.Subscription(s.Subscription, s.Invoices, Product(s.Subscription).Name)
	case "attempts":
		return o.PaymentAttempt(s.Charge, s.Charge.Created), nil
	default:
		if len(s.Sessions) > 0 {
			var charges []*stripe.Charge
			s.Customer, charges = CheckoutGuest(CheckoutEmail(s.Sessions[0]), s.Sessions)
			for _, c := range charges {
				s.Payments = append(s.Payments, Payment{Charge: c, Refunds: c.Refunds.Data})
			}
		}
		if s.Customer == nil {
			s.Customer = Guest(s.Payments[0].Charge)
		}
		return o.Customer(s.Customer, s.Payments, f.Witnessed, testNow)
	}
}

func outcomeOf(p Precheck) (o outcome) {
	if len(p.Refusals) > 0 {
		return outcome{Refusal: p.Refusals[0].Code}
	}
	for _, w := range p.Writes {
		form := maps.Clone(w.Form)
		maps.DeleteFunc(form, func(name string, _ []string) bool { return strings.Contains(name, "[") })
		o.Sends = append(o.Sends, w.Method+" "+w.Path+" "+form.Encode())
	}
	return o
}

func TestFixtures(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob("../testdata/stripe-fixtures/*/*.json")
	if err != nil || len(files) == 0 {
		t.Fatalf("no fixtures (%v)", err)
	}
	for _, file := range files {
		folder := filepath.Base(filepath.Dir(file))
		t.Run(folder+"/"+filepath.Base(file), func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			var f fixture
			decoder := json.NewDecoder(bytes.NewReader(text))
			decoder.DisallowUnknownFields()
			if err := decoder.Decode(&f); err != nil {
				t.Fatal(err)
			}

			if c := f.Stripe.Charge; c != nil { // as stripe-go keeps it
				var raw struct {
					Stripe struct{ Charge json.RawMessage }
				}
				_ = json.Unmarshal(text, &raw) // it was just decoded
				c.LastResponse = &stripe.APIResponse{RawJSON: raw.Stripe.Charge}
			}

			value, err := f.read(folder)
			if err != nil {
				t.Fatal(err)
			}
			var got any
			if err := json.Unmarshal(encode(t, value), &got); err != nil {
				t.Fatal(err)
			}
			wantEqual(t, f.About, got, f.Want)

			for _, ask := range f.Asks {
				request := contract.Mutation{Amount: ask.Amount, AtPeriodEnd: ask.AtPeriodEnd, Reason: "service_issue"}
				if s := f.Stripe.Subscription; s != nil {
					wantEqual(t, "cancelling", outcomeOf(f.Options.CheckCancel(CancelFacts{Subscription: s}, "key", request)), ask.outcome)
				} else {
					wantEqual(t, "refunding "+FormatMoney(ask.Amount), outcomeOf(f.Options.CheckRefund(RefundFacts{Payment: f.Stripe.Payment}, "key", request)), ask.outcome)
				}
			}
		})
	}
}

func encode(t interface{ Fatal(...any) }, value any) []byte {
	body, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return body
}
