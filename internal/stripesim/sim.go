// Package stripesim is a stateful simulator of the part of Stripe's API
// (version 2024-06-20) that stripe-provider uses.
//
// A [Sim] is an http.Handler. Fill it with the Add methods, point a Stripe client
// at it, then ask it what happened:
//
//	sim := stripesim.New(stripesim.Options{})
//	charge := sim.AddCharge(stripesim.Charge{Amount: 4999})
//	sim.FailNext(1, "POST", "/v1/refunds", stripesim.Fault{Drop: stripesim.DropAfter})
//	// ... run the code under test ...
//	refunds := sim.Refunds(charge)
//
// Statuses, currencies and amounts are Stripe's own, as they are on the wire.
// The Go methods panic on an id that the simulator does not hold, since that is
// a mistake in the caller's setup.
//
// Nothing happens by itself. There are no goroutines, and moving the clock only
// ages idempotency keys, events, refund windows and the Search index, so a Sim
// works inside a testing/synctest bubble. [Sim.RunBilling] renews subscriptions
// and collects invoices.
package stripesim

import (
	"sync"
	"time"
)

// APIVersion is the version of Stripe's API whose shapes the simulator emits.
const APIVersion = "2024-06-20"

// Options configures a [Sim]. The zero value is a test-mode account on the real clock.
type Options struct {
	// Now is the clock. It must not call the Sim. The default is time.Now.
	Now func() time.Time
	// Key is the only API key accepted. When empty, any sk_, rk_ or rkcs_ key is.
	Key string
	// Live puts the objects in live mode. A key of the other mode sees none of them.
	Live bool
	// Account puts the objects in this connected account. A call without the
	// Stripe-Account header reaches the platform, which starts empty.
	Account string
	// SearchLag is the first value of [Sim.SetSearchLag].
	SearchLag time.Duration
	// Slow is the first value of [Sim.SetSlow].
	Slow bool
	// NoSearch makes every Search call a 400, as for a merchant in India.
	NoSearch bool
	// RefundEvents names the events that report a refund, among charge.refund.updated,
	// refund.created, refund.updated and refund.failed. Nil means the first alone;
	// an empty slice means none.
	RefundEvents []string
	// NoRequestLog keeps [Sim.Requests] empty, so that a long run does not grow.
	NoRequestLog bool
}

// Sim is a simulated Stripe account. It is safe for concurrent use.
type Sim struct {
	opts Options

	mu        sync.Mutex
	main      *account // holds what the Go methods add
	platform  *account // owns main, when that is a connected account
	otherMode *account
	requestID sequence
	log       []*Request
	denied    map[string]bool
	revoked   bool
	latency   time.Duration
	intercept func(Request) Fault
	planned   []*plannedFault
	slow      bool

	awaitingApproval       []func()
	currentPermissionError bool
	noKeyOnDeleteEvents    bool
	storesMissing          bool
	forgetsEmptyUpdates    bool
}

// New returns an empty account.
func New(opts Options) *Sim {
	if opts.Now == nil {
		opts.Now = time.Now
	}
	if opts.RefundEvents == nil {
		opts.RefundEvents = []string{"charge.refund.updated"}
	}
	ids := new(sequence)
	return &Sim{
		opts:      opts,
		main:      newAccount(opts, ids, opts.Live),
		platform:  newAccount(opts, ids, opts.Live),
		otherMode: newAccount(opts, ids, !opts.Live),
		slow:      opts.Slow,
		denied:    map[string]bool{},
	}
}

// RunLate does the work that Stripe would do later: requests that
// failed with [WorkLate], and the second step of the refund test cards.
func (s *Sim) RunLate() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range []*account{s.main, s.platform, s.otherMode} {
		late := a.late
		a.late = nil
		for _, work := range late {
			work()
		}
	}
}

// account is the state of one Stripe account in one mode. Sim.mu guards it.
type account struct {
	now               func() time.Time
	ids               *sequence
	live              bool
	refundEvents      []string
	noSearch          bool
	searchOldestFirst bool
	searchLag         time.Duration
	lowBalance        bool
	// cancelStopsAll is set by Sim.SetCancelStopsOtherInvoices.
	cancelStopsAll bool

	customers     table[*customer]
	charges       table[*charge]
	intents       table[*intent]
	refunds       table[*refund]
	disputes      table[*dispute]
	transactions  table[*transaction]
	products      table[*product]
	prices        table[*price]
	subscriptions table[*subscription]
	schedules     table[*schedule]
	invoices      table[*invoice]
	invoiceItems  table[*invoiceItem]
	creditNotes   table[*creditNote]
	transfers     table[*transfer]
	sessions      table[*session]
	events        table[*event]

	customersByEmail index[*customer]
	sessionsByEmail  index[*session]
	eventsByType     index[*event]

	balance map[string]int64
	keys    keyStore
	cause   eventRequest // the API call now executing, for the events it emits
	late    []func()
}

func newAccount(opts Options, ids *sequence, live bool) *account {
	return &account{
		now:          opts.Now,
		ids:          ids,
		live:         live,
		refundEvents: opts.RefundEvents,
		noSearch:     opts.NoSearch,
		searchLag:    opts.SearchLag,

		customers:     newTable[*customer](kindCustomer),
		charges:       newTable[*charge](kindCharge),
		intents:       newTable[*intent](kindIntent),
		refunds:       newTable[*refund](kindRefund),
		disputes:      newTable[*dispute](kindDispute),
		transactions:  newTable[*transaction](kindTransaction),
		products:      newTable[*product](kindProduct),
		prices:        newTable[*price](kindPrice),
		subscriptions: newTable[*subscription](kindSubscription),
		schedules:     newTable[*schedule](kindSchedule),
		invoices:      newTable[*invoice](kindInvoice),
		invoiceItems:  newTable[*invoiceItem](kindInvoiceItem),
		creditNotes:   newTable[*creditNote](kindCreditNote),
		transfers:     newTable[*transfer](kindTransfer),
		sessions:      newTable[*session](kindSession),
		events:        newTable[*event](kindEvent),

		customersByEmail: index[*customer]{},
		sessionsByEmail:  index[*session]{},
		eventsByType:     index[*event]{},

		balance: map[string]int64{},
		keys:    keyStore{byKey: map[string]*keyUse{}},
	}
}

// orNow returns t, or the present when t is zero, in Stripe's whole seconds.
func (a *account) orNow(t time.Time) time.Time {
	if t.IsZero() {
		t = a.now()
	}
	return time.Unix(t.Unix(), 0).UTC()
}

// clock returns the present in whole seconds.
func (a *account) clock() time.Time { return a.orNow(time.Time{}) }

// newRecord identifies a new object, by the given id if there is one.
func (a *account) newRecord(prefix, id string, created time.Time) record {
	generated := a.ids.next(prefix)
	if id == "" {
		id = generated
	}
	return record{id: id, created: created.Unix(), seq: *a.ids, live: a.live}
}
