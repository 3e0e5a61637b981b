package doctor

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
	"github.com/redis/go-redis/v9"

	"stripe-provider/idem"
	"stripe-provider/internal/setup/survey"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit/redistest"
	"stripe-provider/mapping"
	"stripe-provider/stripeadapter"
)

// wantTrouble checks the warnings and failures. Each, written as "level:
// message → fix", must hold its want.
func wantTrouble(t *testing.T, findings []Finding, want ...string) {
	t.Helper()
	var got []string
	for _, f := range findings {
		if f.Level == Warn || f.Level == Fail {
			got = append(got, string(f.Level)+": "+f.Message+" → "+f.Fix)
			if f.Fix == "" || strings.Contains(f.Message, "hunter2") {
				t.Errorf("%+v has no fix, or shows the key", f)
			}
		}
	}
	if len(got) != len(want) {
		t.Fatalf("got %q, want %q", got, want)
	}
	for i := range want {
		if !strings.Contains(got[i], want[i]) {
			t.Errorf("got %q, want %q", got[i], want[i])
		}
	}
}

func accountOn(t *testing.T, stripe http.Handler, options mapping.Options) *stripeadapter.Account {
	t.Helper()
	server := httptest.NewServer(stripe)
	t.Cleanup(server.Close)
	options.OrderRefKeys = []string{"order_id"}
	return stripeadapter.NewAccount(stripeadapter.AccountConfig{APIKey: "rk_test_hunter2", BaseURL: server.URL, Mapping: options})
}

func examine(t *testing.T, stripe http.Handler) []Finding {
	t.Helper()
	return Stripe(t.Context(), accountOn(t, stripe, mapping.Options{GuestCharges: true}))
}

var requiredPermissions = map[string]string{
	"customer_read": "set Customers to Read", "charge_read": "set Charges and Refunds to Write",
	"dispute_read": "set Disputes to Read", "subscription_read": "set Subscriptions to Write",
	"invoice_read": "set Invoices to Read", "balance_read": "set Balance to Read",
	"product_read": "set Products to Read", "plan_read": "set Prices to Read",
	"payment_intent_read": "set PaymentIntents to Read", "event_read": "set Events to Read",
	"checkout_session_read": "set Checkout Sessions to Read",
}

func TestStripe_NamesEachMissingPermissionOnce(t *testing.T) {
	t.Parallel()
	for permission, fix := range requiredPermissions {
		t.Run(permission, func(t *testing.T) {
			t.Parallel()
			sim := stripesim.New(stripesim.Options{})
			sim.Deny(permission) // on an empty account, as a new sandbox is
			wantTrouble(t, examine(t, sim), fix)
		})
	}
}

func TestStripe_NamesEveryMissingPermissionInOneRun(t *testing.T) {
	t.Parallel()
	for _, currentWording := range []bool{false, true} {
		sim := stripesim.New(stripesim.Options{})
		sim.SetCurrentPermissionError(currentWording)
		sim.AllowOnly()
		got := fmt.Sprint(examine(t, sim))
		for _, fix := range requiredPermissions {
			if strings.Count(got, fix) != 1 || strings.Contains(got, "Put a current key") {
				t.Errorf("current wording %t: %q is not there once in %s", currentWording, fix, got)
			}
		}
	}
}

func TestStripe_GoesOnPastAWordingThatItDoesNotKnow(t *testing.T) {
	t.Parallel()
	sim := stripesim.New(stripesim.Options{})
	sim.Deny("event_read")
	sim.FailNext(1, "GET", "/v1/customers", stripesim.Rejected(http.StatusForbidden, "more_permissions_required"))
	wantTrouble(t, examine(t, sim), "set Customers to Read", "set Events to Read")
}

func TestStripe_ANewPermissionIsRequiredOnlyByItsSetting(t *testing.T) {
	t.Parallel()
	sim := stripesim.New(stripesim.Options{})
	sim.AllowOnly("charge_write", "subscription_write", "customer_read", "dispute_read", "invoice_read",
		"payment_intent_read", "balance_read", "product_read", "plan_read", "event_read", "invoice_item_read")
	findings := Stripe(t.Context(), accountOn(t, sim, mapping.Options{}))
	wantTrouble(t, findings, "counts as money already returned", "CONNECT_REFUNDS=platform_pays")
	if Failed(findings) {
		t.Errorf("a key with only the required permissions fails: %v", findings)
	}

	sim.Deny("invoice_item_read")
	findings = Stripe(t.Context(), accountOn(t, sim, mapping.Options{
		CreditNotes: true, OpenInvoices: mapping.VoidOpenInvoices, ConnectRefunds: mapping.PlatformPays,
	}))
	wantTrouble(t, findings, "fail: The API key cannot read Invoice items", "set Credit notes to Write")
	if !Failed(findings) || !strings.Contains(fmt.Sprint(findings), "Write on: Charges and Refunds, Subscriptions, Invoices, Credit notes") {
		t.Errorf("got %v", findings)
	}
	if writes := sim.RequestsTo("POST", "/"); len(writes) > 0 {
		t.Errorf("doctor wrote to Stripe: %v", writes)
	}
}

func TestStripe_WithNoOrderRefKeys(t *testing.T) {
	t.Parallel()
	stripe := httptest.NewServer(stripesim.New(stripesim.Options{}))
	defer stripe.Close()
	wantTrouble(t, Stripe(t.Context(), stripeadapter.NewAccount(stripeadapter.AccountConfig{APIKey: "rk_test_1", BaseURL: stripe.URL})))
}

func TestSample_WarnsFromAFifth(t *testing.T) {
	t.Parallel()
	sim := stripesim.New(stripesim.Options{})
	cfg := survey.Config{Account: accountOn(t, sim, mapping.Options{})}
	wantTrouble(t, Sample(t.Context(), cfg))

	customer := sim.AddCustomer(stripesim.Customer{})
	for range 17 {
		sim.AddCharge(stripesim.Charge{Customer: customer})
	}
	for range 3 {
		sim.AddCharge(stripesim.Charge{})
	}
	wantTrouble(t, Sample(t.Context(), cfg))
	sim.AddCharge(stripesim.Charge{Customer: customer, Transfer: true})
	wantTrouble(t, Sample(t.Context(), cfg), "warn: Refunds: 4 of a sample of 20 would be hidden or refused → Run `stripe-provider survey`")
}

func TestStripe(t *testing.T) {
	t.Parallel()
	sim := stripesim.New(stripesim.Options{})
	sim.AddRenewals(sim.AddSubscription(stripesim.Subscription{Customer: sim.AddCustomer(stripesim.Customer{})}), 2)
	wantTrouble(t, examine(t, sim))

	for skew, want := range map[time.Duration]string{time.Minute: "warn: This clock is", -10 * time.Minute: "fail: This clock is"} {
		wantTrouble(t, examine(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Date", time.Now().Add(skew).UTC().Format(http.TimeFormat))
			sim.ServeHTTP(w, r)
		})), want)
	}
	wantTrouble(t, examine(t, stripesim.New(stripesim.Options{NoSearch: true})), "warn: The account has no Search")
	wantTrouble(t, examine(t, http.NotFoundHandler()), "can reach Stripe")
	sim.FailNext(1, "GET", "/v1/invoices", stripesim.BadGateway())
	wantTrouble(t, examine(t, sim), "fail: The read for renewals failed")
	sim.FailNext(1, "GET", "/v1/payment_intents/search", stripesim.Rejected(http.StatusBadRequest, ""))
	wantTrouble(t, examine(t, sim), "fail: The read for searching by order failed")
	sim.RevokeKey()
	wantTrouble(t, examine(t, sim), "Put a current key")
}

func TestRedis(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ config, want []string }{
		"durable, with CONFIG blocked": {[]string{"appendonly yes", `rename-command CONFIG ""`}, nil},
		"as installed":                 {nil, []string{"warn: Redis is not append-only, so a restart can lose the ledger. What ran in the last 30 days is then restored"}},
		"a cache":                      {[]string{"appendonly yes", "maxmemory-policy volatile-lru"}, []string{"fail: Redis may evict"}},
		"full":                         {[]string{"appendonly yes", "maxmemory 100kb"}, []string{"fail: Redis is full"}},
		"too small for the events":     {[]string{"appendonly yes", "maxmemory 100mb"}, []string{"warn: Events may take"}},
		"a replica":                    {[]string{"appendonly yes", "replicaof 127.0.0.1 1"}, []string{"fail: This Redis is a replica"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			findings, _ := Redis(t.Context(), redistest.StartReal(t, tc.config...).Client(), "{test}", 128<<20)
			wantTrouble(t, findings, tc.want...)
		})
	}
	t.Run("INFO refused, then down", func(t *testing.T) {
		t.Parallel()
		server := redistest.StartReal(t)
		client := server.Client()
		if err := client.ACLSetUser(t.Context(), "default", "-info").Err(); err != nil {
			t.Fatal(err)
		}
		findings, _ := Redis(t.Context(), client, "{test}", 128<<20)
		wantTrouble(t, findings, "warn: Redis does not say whether it is append-only", "warn: Redis does not say whether it evicts")

		server.Kill()
		findings, reachable := Redis(t.Context(), client, "{test}", 128<<20)
		wantTrouble(t, findings, "fail: Redis does not answer")
		if reachable {
			t.Error("a dead Redis is reachable")
		}
	})
}

func TestRedis_NeedsVersion6Point2(t *testing.T) {
	t.Parallel()
	for version, want := range map[string][]string{"5.0.14": {"is version 5.0.14"}, "6.0.14": {"6.2 or later"}, "6.2.0": nil, "6.10.1": nil, "10.0.0": nil} {
		old := miniredis.RunT(t)
		old.Server().SetPreHook(func(peer *server.Peer, command string, _ ...string) bool {
			if command == "INFO" {
				peer.WriteBulk("# Server\r\nredis_version:" + version + "\r\n# Persistence\r\naof_enabled:1\r\n# Memory\r\nmaxmemory_policy:noeviction\r\n")
			}
			return command == "INFO"
		})
		client := redis.NewClient(&redis.Options{Addr: old.Addr()})
		findings, _ := Redis(t.Context(), client, "{test}", 0)
		wantTrouble(t, findings, want...)
		_ = client.Close()
	}
}

func TestLedger(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t).Client()
	ledger := idem.NewLedger(idem.Config{Redis: client, Namespace: "{test}", Paused: true})
	wantTrouble(t, Ledger(t.Context(), ledger), "still rebuilding", "are paused")
	if n := client.DBSize(t.Context()).Val(); n != 0 {
		t.Errorf("looking stored %d keys", n)
	}
}

func TestLedger_FailsWhereNoKeyCouldBeStored(t *testing.T) {
	t.Parallel()
	for _, config := range []string{"min-replicas-to-write 1", "user default on nopass ~* +@all -@scripting"} {
		ledger := idem.NewLedger(idem.Config{Redis: redistest.StartReal(t, config).Client(), Namespace: "{test}"})
		wantTrouble(t, Ledger(t.Context(), ledger), "fail: the ledger is unreachable")
	}
}

func TestRedis_ComparesItsClock(t *testing.T) {
	t.Parallel()
	for ahead, want := range map[time.Duration]Level{0: OK, 30 * time.Second: Warn, -2 * time.Minute: Fail} {
		server := miniredis.RunT(t)
		server.SetTime(time.Now().Add(ahead))
		client := redis.NewClient(&redis.Options{Addr: server.Addr()})
		findings, _ := Redis(t.Context(), client, "{test}", 0)
		if got := findings[len(findings)-1]; got.Check != "clock" || got.Level != want {
			t.Errorf("%s ahead: got %+v", ahead, got)
		}
		_ = client.Close()
	}
}
