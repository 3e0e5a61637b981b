package stripesim

import (
	"maps"
	"math"
	"slices"
	"time"
)

// transaction is a movement of the balance. Stripe's fees are left out.
type transaction struct {
	record
	Money
	category string
	source   string
	rate     float64 // 0 when nothing was converted
}

// SetLowBalance says whether the balance is too low to pay refunds. While it is,
// a card refund waits as pending and any other is refused.
func (s *Sim) SetLowBalance(low bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.main.lowBalance = low
}

func (a *account) bookCharge(c *charge, at time.Time) {
	if !c.NoBalanceTransaction {
		c.transaction = a.book("charge", c.id, c, c.AmountCaptured, at)
	}
}

// book moves amount, given in the currency of c, at the rate at which c settled.
func (a *account) book(category, source string, c *charge, amount int64, at time.Time) *transaction {
	t := &transaction{record: a.newRecord("txn", "", at), Money: Money{amount, c.Currency}, category: category, source: source}
	if c.Settlement.Currency != "" && c.AmountCaptured > 0 {
		t.rate = float64(c.Settlement.Amount) / float64(c.AmountCaptured)
		t.Money = Money{int64(math.Round(float64(amount) * t.rate)), c.Settlement.Currency}
	}
	a.transactions.insert(t)
	a.balance[t.Currency] += t.Amount
	return t
}

type wireMoney struct {
	Amount   int64  `json:"amount"`
	Currency string `json:"currency"`
}

type wireBalance struct {
	Object    kind        `json:"object"`
	Available []wireMoney `json:"available"`
	Livemode  bool        `json:"livemode"`
	Pending   []wireMoney `json:"pending"`
}

func (a *account) getBalance(*call) action {
	return func() (object, *Error) {
		w := wireBalance{Object: kindBalance, Available: []wireMoney{}, Livemode: a.live, Pending: []wireMoney{}}
		for _, currency := range slices.Sorted(maps.Keys(a.balance)) {
			w.Available = append(w.Available, wireMoney{a.balance[currency], currency})
		}
		return w, nil
	}
}

type wireTransaction struct {
	wireHeader
	wireMoney
	ExchangeRate *float64 `json:"exchange_rate"`
	Fee          int64    `json:"fee"`
	Net          int64    `json:"net"`
	Source       string   `json:"source"`
	Status       string   `json:"status"`
	Type         string   `json:"type"`
}

func (t *transaction) wire(expansion) object {
	return wireTransaction{
		wireHeader:   t.header(kindTransaction),
		wireMoney:    wireMoney(t.Money),
		ExchangeRate: orNull(t.rate),
		Net:          t.Amount,
		Source:       t.source,
		Status:       "available",
		Type:         t.category,
	}
}
