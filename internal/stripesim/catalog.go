package stripesim

import (
	"cmp"
	"strconv"
	"strings"
	"time"
)

const defaultUnitAmount = 1999

// Product describes a product.
type Product struct {
	ID   string
	Name string // default Pro
}

// Price describes a recurring price. The zero value is 19.99 USD a month for a
// new product.
type Price struct {
	ID       string
	Product  string
	Nickname string
	Amount   int64
	Free     bool // an Amount of 0
	Currency string
	// Interval is day, week, month or year.
	Interval      string
	IntervalCount int
	// Decimal is an amount with a fraction of the minor unit, such as "0.25".
	// Like Tiered, it makes unit_amount null.
	Decimal string
	Tiered  bool
	Metered bool
	// DivideBy sets transform_quantity: the price is for that many units, rounded up.
	DivideBy int64
}

type product struct {
	record
	name     string
	metadata map[string]string
}

type price struct {
	record
	Price
	product *product
}

// AddProduct adds a product and returns its id.
func (s *Sim) AddProduct(p Product) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.main.addProduct(p).id
}

// AddPrice adds a price and returns its id.
func (s *Sim) AddPrice(p Price) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.main.addPrice(p).id
}

func (a *account) addProduct(spec Product) *product {
	p := &product{record: a.newRecord("prod", spec.ID, a.clock()), name: cmp.Or(spec.Name, "Pro"), metadata: merged(nil, nil)}
	a.products.insert(p)
	return p
}

func (a *account) addPrice(spec Price) *price {
	if !spec.Free {
		spec.Amount = cmp.Or(spec.Amount, defaultUnitAmount)
	}
	spec.Currency = cmp.Or(spec.Currency, defaultCurrency)
	spec.Interval, spec.IntervalCount = cmp.Or(spec.Interval, "month"), cmp.Or(spec.IntervalCount, 1)
	p := &price{record: a.newRecord("price", spec.ID, a.clock()), Price: spec, product: a.products.optional(spec.Product)}
	if p.product == nil {
		p.product = a.addProduct(Product{})
	}
	a.prices.insert(p)
	return p
}

// shift moves t by a number of billing periods. As at Stripe, the 31st becomes the
// last day of a shorter month.
func (p *price) shift(t time.Time, periods int) time.Time {
	n := periods * p.IntervalCount
	switch p.Interval {
	case "day":
		return t.AddDate(0, 0, n)
	case "week":
		return t.AddDate(0, 0, 7*n)
	case "year":
		n *= 12
	}
	shifted := t.AddDate(0, n, 0)
	if shifted.Day() != t.Day() {
		return shifted.AddDate(0, 0, -shifted.Day())
	}
	return shifted
}

// periodAt returns the billing period that holds t, when the first began at anchor.
func (p *price) periodAt(anchor, t time.Time) (start, end time.Time) {
	n := 0
	for !p.shift(anchor, n+1).After(t) {
		n++
	}
	return p.shift(anchor, n), p.shift(anchor, n+1)
}

func (p *price) sameInterval(other *price) bool {
	return p.Interval == other.Interval && p.IntervalCount == other.IntervalCount
}

func (a *account) createProduct(c *call) action {
	c.require("name")
	name, metadata := c.text("name"), c.metadata()
	return func() (object, *Error) {
		p := a.addProduct(Product{Name: name})
		p.metadata = merged(nil, metadata)
		return p.wire(c.expand), nil
	}
}

func (a *account) createPrice(c *call) action {
	c.require("currency", "unit_amount", "recurring[interval]")
	if !c.has("product_data[name]") {
		c.require("product")
	}
	spec := Price{
		Product:  c.text("product"),
		Nickname: c.text("nickname"),
		Currency: strings.ToLower(c.text("currency")),
		Interval: c.enum("recurring[interval]", "day", "week", "month", "year"),
		Metered:  c.enum("recurring[usage_type]", "licensed", "metered") == "metered",
	}
	spec.Amount, _ = c.integer("unit_amount", 0)
	spec.Free = spec.Amount == 0
	productName := c.text("product_data[name]")
	return func() (object, *Error) {
		if _, err := a.products.named("product", spec.Product); err != nil {
			return nil, err
		}
		if spec.Product == "" {
			spec.Product = a.addProduct(Product{Name: productName}).id
		}
		return a.addPrice(spec).wire(c.expand), nil
	}
}

func (a *account) listProducts(c *call) action {
	q, ids := c.listQuery(), c.array("ids")
	if len(ids) > 0 && q.after+q.before != "" {
		c.reject(invalid("", "ids", "The ids parameter cannot be used with starting_after or ending_before."))
	}
	return func() (object, *Error) {
		if len(ids) == 0 {
			return a.products.list(q, nil, &a.products.timeline)
		}
		var named timeline[*product]
		seen := map[string]bool{}
		for _, id := range ids {
			if p, ok := a.products.byID[id]; ok && !seen[id] {
				named.add(p)
			}
			seen[id] = true
		}
		return a.products.list(q, nil, &named)
	}
}

type wireProduct struct {
	wireHeader
	Active   bool              `json:"active"`
	Livemode bool              `json:"livemode"`
	Metadata map[string]string `json:"metadata"`
	Name     string            `json:"name"`
}

func (p *product) wire(expansion) object {
	return wireProduct{wireHeader: p.header(kindProduct), Active: true, Livemode: p.live, Metadata: p.metadata, Name: p.name}
}

type wirePrice struct {
	wireHeader
	Active            bool           `json:"active"`
	BillingScheme     string         `json:"billing_scheme"`
	Currency          string         `json:"currency"`
	Livemode          bool           `json:"livemode"`
	Metadata          struct{}       `json:"metadata"`
	Nickname          *string        `json:"nickname"`
	Product           expandable     `json:"product"`
	Recurring         wireRecurring  `json:"recurring"`
	TiersMode         *string        `json:"tiers_mode"`
	TransformQuantity *wireTransform `json:"transform_quantity"`
	Type              string         `json:"type"`
	UnitAmount        *int64         `json:"unit_amount"`
	UnitAmountDecimal *string        `json:"unit_amount_decimal"`
}

type wireRecurring struct {
	Interval      string `json:"interval"`
	IntervalCount int    `json:"interval_count"`
	UsageType     string `json:"usage_type"`
}

type wireTransform struct {
	DivideBy int64  `json:"divide_by"`
	Round    string `json:"round"`
}

func (p *price) wire(e expansion) object {
	w := wirePrice{
		wireHeader:    p.header(kindPrice),
		Active:        true,
		BillingScheme: "per_unit",
		Currency:      p.Currency,
		Livemode:      p.live,
		Nickname:      orNull(p.Nickname),
		Product:       link(p.product, e, "product"),
		Recurring:     wireRecurring{Interval: p.Interval, IntervalCount: p.IntervalCount, UsageType: "licensed"},
		Type:          "recurring",
	}
	switch {
	case p.Tiered:
		w.BillingScheme, w.TiersMode = "tiered", new("graduated")
	case p.Decimal != "":
		w.UnitAmountDecimal = new(p.Decimal)
	default:
		w.UnitAmount, w.UnitAmountDecimal = new(p.Amount), new(strconv.FormatInt(p.Amount, 10))
	}
	if p.Metered {
		w.Recurring.UsageType = "metered"
	}
	if p.DivideBy > 0 {
		w.TransformQuantity = &wireTransform{DivideBy: p.DivideBy, Round: "up"}
	}
	return w
}
