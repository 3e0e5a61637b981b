package main

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"stripe-provider/mapping"
)

func TestMappingSettings_AsPeoplePasteThem(t *testing.T) {
	cfg, s := serverSettings(t,
		"ORDER_REF_KEYS=order_id , Order Number", "PHONE_REGION=gb", "GUEST_CHARGES=Yes", "METERED_CANCEL=FORGIVE ",
		"CONNECT_REFUNDS=Reverse-Transfer", "SCHEDULED_SUBSCRIPTIONS=Release",
	)
	if err := s.check(); err != nil {
		t.Fatal(err)
	}
	want := mapping.Options{
		OrderRefKeys: []string{"order_id", "Order Number"}, PhoneRegion: "GB", GuestCharges: true,
		MeteredCancel: mapping.ForgiveUsage, ConnectRefunds: mapping.ReverseTransfer, ReleaseSchedules: true, OpenInvoices: "refuse",
	}
	if diff := cmp.Diff(want, cfg.Account.Mapping); diff != "" {
		t.Error(diff)
	}
}

func TestMappingSettings_OfGuestsOrdersAndAttributes(t *testing.T) {
	cfg, s := serverSettings(t,
		"GUEST_CHARGES=By-Email", "ORDER_REF_INVOICE_NUMBER=true", "PRODUCT_TYPE_KEY=Product Type", "ATTRIBUTE_KEYS=tier, seats: Number,beta:boolean",
	)
	if err := s.check(); err != nil {
		t.Fatal(err)
	}
	want := mapping.Options{
		OrderRefKeys: []string{"order_id"}, OrderRefInvoiceNumber: true, ProductTypeKey: "Product Type",
		AttributeKeys: []string{"tier", "seats:number", "beta:boolean"}, GuestCharges: true, GuestsByEmail: true,
		MeteredCancel: "refuse", ConnectRefunds: "refuse", OpenInvoices: "refuse",
	}
	if diff := cmp.Diff(want, cfg.Account.Mapping); diff != "" {
		t.Error(diff)
	}
}

func TestMappingSettings_AnErrorNamesTheVariable(t *testing.T) {
	for pairs, want := range map[string]string{
		"ORDER_REF_KEYS=a[b]":                                      "ORDER_REF_KEYS names a key",
		"ATTRIBUTE_KEYS=tier,billing_email":                        "ATTRIBUTE_KEYS names contact",
		"ATTRIBUTE_KEYS=a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r,s,t,u": "ATTRIBUTE_KEYS names more",
		"ATTRIBUTE_KEYS=seats:integer":                             "ATTRIBUTE_KEYS gives a key an unknown type",
		"ATTRIBUTE_KEYS=phone:number":                              "ATTRIBUTE_KEYS names contact",
		"GUEST_CHARGES=by_card":                                    "GUEST_CHARGES is not a known choice",
		"PRODUCT_TYPE_KEY=kind,type":                               "PRODUCT_TYPE_KEY is not one key",
		"ORDER_REF_INVOICE_NUMBER=INV-":                            "ORDER_REF_INVOICE_NUMBER is neither",
		"ORDER_REF_SOURCES=checkout,invoice":                       "ORDER_REF_SOURCES is not a known choice",
		"CUSTOMER_FACTS_URL=app.example.com":                       "CUSTOMER_FACTS_URL is not an http",
		"CUSTOMER_FACTS_URL=https://a:hunter2@example.com":         "CUSTOMER_FACTS_URL holds a user",
		"PHONE_REGION=UK":                                          "PHONE_REGION is not a known region",
		"ATTRIBUTE_KEYS=card_last4":                                "ATTRIBUTE_KEYS names contact",
	} {
		wantInvalid(t, pairs, want)
	}
}

func TestMappingSettings_OfOrderSourcesAndFacts(t *testing.T) {
	cfg, s := serverSettings(t, "ORDER_REF_SOURCES=Receipt-Number, checkout", "CUSTOMER_FACTS_URL=http://localhost:3000/facts?shop=eu", "CUSTOMER_FACTS_TOKEN=hunter2")
	if err := s.check(); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]mapping.OrderSource{mapping.FromReceiptNumber, mapping.FromCheckout}, cfg.Account.Mapping.OrderRefSources); diff != "" {
		t.Error(diff)
	}
	if facts := cfg.Adapter.CustomerFacts; facts.URL.String() != "http://localhost:3000/facts?shop=eu" || facts.Token != "hunter2" {
		t.Errorf("got %+v", facts)
	}
	for address, allowed := range map[string]bool{"https://app.example.com": true, "http://127.0.0.1:3000": true, "http://[::1]": true, "http://app.internal": false} {
		_, s := serverSettings(t, "STRIPE_API_KEY=rk_live_1", "SIGNING_SECRET=srmp_1", "CUSTOMER_FACTS_URL="+address)
		if err := s.check(); (err == nil) != allowed {
			t.Errorf("%s beside a live key: %v", address, err)
		}
	}
}
