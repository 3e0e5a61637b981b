package mapping

import (
	"fmt"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stripe/stripe-go/v79"
	"pgregory.net/rapid"

	"stripe-provider/contract"
	"stripe-provider/internal/setup/conformance"
)

func TestDisplayText(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]*string{
		" \n":                                nil,
		"2 seats @ 9.99, order 123456789012": new("2 seats @ 9.99, order 123456789012"),
		"Pro\tplan\r\n2026-10-01":            new("Pro plan 2026-10-01"),
		"card 3782 822463 10005 (Amex)":      new("card **** (Amex)"),
		"４２４２４２４２４２４２４２４２":                      new("****"),
		"From ann@example.com, +1 415 555 0123": new("From ****, ****"),
		strings.Repeat("é", 201):                new(strings.Repeat("é", 200)),
	} {
		wantEqual(t, text, displayText(text), want)
	}
}

func TestDatesAreNotACardNumber(t *testing.T) {
	t.Parallel()
	for _, text := range []string{
		"Pro plan 2026-10-01 - 2026-10-31", "01/10/2026 \u2013 31/10/2026", "10/1/2026-10/31/2026", "31.10.2026 - 30.11.2026",
		"20261001-20261031", "usage_2026-10-01_2026-10-31", "2026-10-01/2026-10-31", "Order 123456 2026-10-01",
	} {
		wantEqual(t, text, displayText(text), &text)
	}
	for text, want := range map[string]string{
		"2026-10-01 4242 4242 4242 4242":            "2026-10-01 ****",
		"4242424242424242 2026-10-01 - 2026-10-31":  "**** 2026-10-01 - 2026-10-31",
		"4111-1111-1111-2012-12-28":                 "****-2012-12-28",
		"5555-2012-1010-4444":                       "****",
		"2026-13-01 - 2026-14-31 is no date at all": "**** is no date at all",
	} {
		wantEqual(t, text, displayText(text), &want)
	}
}

func TestTypedAttributeIsLeftOutUnlessItHasTheType(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		key, saved string
		want       contract.Attribute
	}{
		{"k", "3", contract.Text("3")},
		{"k:number", " 3 ", contract.Number(3)},
		{"k:number", "-0.5", contract.Number(-0.5)},
		{"k:number", "3 seats", nil},
		{"k:number", "1,5", nil},
		{"k:number", "NaN", nil},
		{"k:number", "1e999", nil},
		{"k:number", "4242424242424242", nil},
		{"k:boolean", "TRUE", contract.Flag(true)},
		{"k:boolean", "no", contract.Flag(false)},
		{"k:boolean", "maybe", nil},
	} {
		wantEqual(t, tc.key+" of "+tc.saved, Options{AttributeKeys: []string{tc.key}}.attributes(nil, map[string]string{"k": tc.saved})["k"], tc.want)
	}
}

func TestMerchantsKeysComeBeforeTheLaterBuiltInAttributes(t *testing.T) {
	t.Parallel()
	o := Options{AttributeKeys: []string{"on_hold"}}
	c := &stripe.Customer{ID: "cus_1", Balance: -500, Metadata: map[string]string{"on_hold": "until May"}}
	want := contract.Attributes{
		"guest": contract.Flag(false), "delinquent": contract.Flag(false), "on_hold": contract.Text("until May"), "restricted": contract.Flag(false),
	}
	for i := range 16 { // which leaves no room for credit_balance_minor
		key := fmt.Sprint("key", i)
		o.AttributeKeys, c.Metadata[key], want[key] = append(o.AttributeKeys, key), "x", contract.Text("x")
	}
	got, err := o.Customer(c, nil, nil, testNow)
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, "attributes", got.Attributes, want)
}

func TestAttributesKeepIDsAndTimesAndNoContactData(t *testing.T) {
	t.Parallel()
	for value, kept := range map[string]bool{
		"01234567-8901-7234-8567-890123456789": true, "2026-01-15 10:30": true, "2026-01-15T10:30:00+02:00": true, "2026-01-15": true,
		"202 555 0142": false, "ann@example.com": false, "4242 4242 4242 4242": false,
	} {
		_, got := Options{AttributeKeys: []string{"k"}}.attributes(nil, map[string]string{"k": value})["k"]
		wantEqual(t, value, got, kept)
	}
}

func TestAttributesStopAtTwentyAndOursComeFirst(t *testing.T) {
	t.Parallel()
	o, metadata := Options{AttributeKeys: []string{"guest"}}, map[string]string{"guest": "yes"}
	want := contract.Attributes{"guest": contract.Flag(false)}
	for i := range 25 {
		key := fmt.Sprint("key", i)
		o.AttributeKeys, metadata[key] = append(o.AttributeKeys, key), "2026-10-01"
		if i < 19 {
			want[key] = contract.Text("2026-10-01")
		}
	}
	wantEqual(t, "attributes", o.attributes(contract.Attributes{"guest": contract.Flag(false)}, metadata), want)
}

// merchantText is any text, often around a card number, an address or a phone.
var merchantText = rapid.Custom(func(t *rapid.T) string {
	gap := rapid.SampledFrom([]string{"", " ", "-", ".", " - ", "\u00a0", "\u2013", "\n", "\u200b"}).Draw(t, "gap")
	private := rapid.SampledFrom([]string{
		"",
		strings.Join([]string{"4000", "0566", "5566", "5556"}, gap),
		"ann.lee@example.com",
		strings.Join([]string{"+44", "20", "7946", "0958"}, gap),
	})
	filler := rapid.OneOf(rapid.Just(""), rapid.String(), rapid.StringMatching(`[a-z_:.]{1,8}`), rapid.StringN(180, 220, -1))
	return filler.Draw(t, "before") + private.Draw(t, "private") + filler.Draw(t, "after")
})

func TestMerchantTextNeitherBreaksTheContractNorLeaks(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		text := func(name string) string { return merchantText.Draw(t, name) }
		o, metadata := Options{OrderRefKeys: []string{"key0"}, PhoneRegion: "GB"}, map[string]string{}
		for i := range rapid.IntRange(0, 30).Draw(t, "keys") {
			key := fmt.Sprint("key", i)
			o.AttributeKeys, metadata[key] = append(o.AttributeKeys, key), text(key)
		}
		now := testNow.Unix()
		c := &stripe.Customer{ID: "cus_1", Created: now, Email: text("email"), Phone: text("phone"), Metadata: metadata}
		p := Payment{
			Charge: &stripe.Charge{
				ID: "ch_1", Created: now, Customer: c, Amount: 500, Currency: "usd", Captured: true, Status: "succeeded",
				Description: text("description"), PaymentIntent: &stripe.PaymentIntent{Metadata: metadata},
			},
			Refunds: []*stripe.Refund{{Created: now, Amount: 1, Currency: "usd", Status: "succeeded", Metadata: map[string]string{keyField: text("stamp")}}},
		}
		s := &stripe.Subscription{
			ID: "sub_1", Created: now, Customer: c, Status: "active", CurrentPeriodEnd: now, Metadata: metadata,
			Items: &stripe.SubscriptionItemList{Data: []*stripe.SubscriptionItem{{Price: &stripe.Price{
				ID: text("plan"), Recurring: &stripe.PriceRecurring{Interval: "month", IntervalCount: 1},
			}}}},
		}

		conforms := func(operation string, value any, err error) {
			if err == nil {
				err = conformance.Validate(operation, encode(t, value))
			}
			if err != nil {
				t.Fatalf("%s: %v", operation, err)
			}
		}
		customer, err := o.Customer(c, []Payment{p}, nil, testNow)
		conforms("get_customer", customer, err)
		transaction, err := o.Transaction(p, nil)
		conforms("get_transaction", transaction, err)
		subscription, err := o.Subscription(s, nil, text("product"))
		conforms("get_subscription", subscription, err)

		shown := []*string{transaction.Description, subscription.PlanName}
		for _, attributes := range []contract.Attributes{customer.Attributes, transaction.Attributes, subscription.Attributes} {
			for _, value := range attributes {
				if value, ok := value.(contract.Text); ok {
					shown = append(shown, new(string(value)))
				}
			}
		}
		for _, s := range shown {
			if s != nil && !fitToShow(*s) {
				t.Fatalf("%q was let through", *s)
			}
		}
	})
}

// fitToShow knows the private parts of merchantText.
func fitToShow(s string) bool {
	digits := strings.Map(func(r rune) rune {
		if unicode.IsDigit(r) {
			return r
		}
		return -1
	}, s)
	return utf8.RuneCountInString(s) <= contract.MaxTextLength && !strings.ContainsFunc(s, unicode.IsControl) &&
		!strings.Contains(s, "lee@") && !strings.Contains(digits, "40000566") && !strings.Contains(digits, "207946")
}
