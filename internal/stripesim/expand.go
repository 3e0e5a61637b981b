package stripesim

import "strings"

// kind is the value of an object's "object" field.
type kind string

const (
	kindBalance      kind = "balance"
	kindCharge       kind = "charge"
	kindCreditNote   kind = "credit_note"
	kindCustomer     kind = "customer"
	kindDispute      kind = "dispute"
	kindEvent        kind = "event"
	kindIntent       kind = "payment_intent"
	kindInvoice      kind = "invoice"
	kindInvoiceItem  kind = "invoiceitem"
	kindItem         kind = "subscription_item"
	kindLine         kind = "line_item"
	kindPrice        kind = "price"
	kindProduct      kind = "product"
	kindRefund       kind = "refund"
	kindSchedule     kind = "subscription_schedule"
	kindSession      kind = "checkout.session"
	kindSubscription kind = "subscription"
	kindTransaction  kind = "balance_transaction"
	kindTransfer     kind = "transfer"
)

// shape is what a field or an endpoint holds: one object, or a list of them.
type shape struct {
	kind kind
	list bool
}

func one(k kind) shape  { return shape{kind: k} }
func many(k kind) shape { return shape{kind: k, list: true} }

// expandableFields lists what an expansion may name or pass through.
var expandableFields = map[kind]map[string]shape{
	kindCharge: {
		"balance_transaction": one(kindTransaction),
		"customer":            one(kindCustomer),
		"invoice":             one(kindInvoice),
		"payment_intent":      one(kindIntent),
		"refunds":             many(kindRefund),
	},
	kindCreditNote: {"customer": one(kindCustomer), "invoice": one(kindInvoice), "refund": one(kindRefund)},
	kindDispute:    {"charge": one(kindCharge), "payment_intent": one(kindIntent)},
	kindIntent:     {"customer": one(kindCustomer), "invoice": one(kindInvoice), "latest_charge": one(kindCharge)},
	kindInvoice: {
		"charge":         one(kindCharge),
		"customer":       one(kindCustomer),
		"payment_intent": one(kindIntent),
		"subscription":   one(kindSubscription),
	},
	kindInvoiceItem: {"customer": one(kindCustomer), "invoice": one(kindInvoice), "subscription": one(kindSubscription)},
	kindItem:        {"price": one(kindPrice)},
	kindPrice:       {"product": one(kindProduct)},
	kindRefund: {
		"balance_transaction":         one(kindTransaction),
		"charge":                      one(kindCharge),
		"failure_balance_transaction": one(kindTransaction),
		"payment_intent":              one(kindIntent),
	},
	kindSchedule: {"customer": one(kindCustomer), "subscription": one(kindSubscription)},
	kindSession: {
		"customer":       one(kindCustomer),
		"invoice":        one(kindInvoice),
		"payment_intent": one(kindIntent),
		"subscription":   one(kindSubscription),
	},
	kindSubscription: {
		"customer":       one(kindCustomer),
		"items":          many(kindItem),
		"latest_invoice": one(kindInvoice),
		"schedule":       one(kindSchedule),
	},
}

func (s shape) field(name string) (shape, bool) {
	if s.list {
		return one(s.kind), name == "data"
	}
	next, ok := expandableFields[s.kind][name]
	return next, ok
}

// maxExpansionDepth counts "data" as a level.
const maxExpansionDepth = 4

// expansion is the tree of fields to expand.
type expansion map[string]expansion

// parseExpansion also returns the kinds that the paths reach, each of which the
// key must be allowed to read.
func parseExpansion(root shape, paths []string) (expansion, []kind, *Error) {
	tree := expansion{}
	var reached []kind
	for _, path := range paths {
		fields := strings.Split(path, ".")
		if len(fields) > maxExpansionDepth {
			return nil, nil, invalid("", "", "You cannot expand more than %d levels of a property. Property: %s", maxExpansionDepth, path)
		}
		node, at := tree, root
		for _, field := range fields {
			var ok bool
			at, ok = at.field(field)
			if !ok {
				return nil, nil, invalid("", "", "This property cannot be expanded (%s).", path)
			}
			if node[field] == nil {
				node[field] = expansion{}
			}
			node = node[field]
			reached = append(reached, at.kind)
		}
	}
	return tree, reached, nil
}
