package mapping

import (
	"encoding/json"
	"fmt"
	"testing"

	"stripe-provider/contract"
)

func TestNumberAttributeHasUpTo12Digits(t *testing.T) {
	t.Parallel()
	for value, want := range map[string]contract.Attribute{
		"250000000": contract.Number(250_000_000), "999999999999": contract.Number(999_999_999_999), "-1234567890.12": contract.Number(-1234567890.12),
		"0.000123456789012": contract.Number(0.000123456789012), "+5": contract.Number(5), "0": contract.Number(0),
		"1000000000000": nil, "4242424242424242": nil, "42424242.42424242": nil, "+12025550100": nil, "202-555-0100": nil, "NaN": nil, "": nil,
	} {
		wantEqual(t, value, metadataAttribute(value, "number"), want)
	}
	wantEqual(t, "untyped", metadataAttribute("250000000", "text"), nil)
}

func TestAddFacts(t *testing.T) {
	t.Parallel()
	var facts Facts
	if err := json.Unmarshal([]byte(`{
		"tokens": 250000000, "share": 0.30000000000000004, "beta": true, "plan": " Pro\n", "digits": "250",
		"guest": true, "seats": 9, "credit_balance_minor": 1, "2fa": true, "billing_email": "none",
		"owner": "ann@example.com", "card": 4242424242424242, "none": null, "list": [1], "nested": {"a": 1}, "blank": ""
	}`), &facts); err != nil {
		t.Fatal(err)
	}
	all := contract.Attributes{"guest": contract.Flag(false)}
	leftOut, err := Options{AttributeKeys: []string{"seats:number"}}.AddFacts(all, facts)
	wantEqual(t, "error", err, nil)
	wantEqual(t, "attributes", all, contract.Attributes{
		"guest": contract.Flag(false), "tokens": contract.Number(250_000_000), "share": contract.Number(0.3), "beta": contract.Flag(true),
		"plan": contract.Text("Pro"), "digits": contract.Text("250"),
	})
	wantEqual(t, "left out", leftOut, []string{"2fa", "billing_email", "blank", "card", "credit_balance_minor", "guest", "list", "nested", "none", "owner", "seats"})

	for count, fits := range map[int]bool{contract.MaxAttributes - 1: true, contract.MaxAttributes: false} {
		facts = Facts{}
		for i := range count {
			facts[fmt.Sprint("n", i)] = json.RawMessage("1")
		}
		_, err := Options{}.AddFacts(contract.Attributes{"guest": contract.Flag(false)}, facts)
		wantEqual(t, fmt.Sprint(count, " facts fit"), err == nil, fits)
	}
}
