package stripesim

import "slices"

const destinationAccountID = "acct_1SimulatedSeller"

type wireCharge struct {
	wireHeader
	Amount               int64             `json:"amount"`
	AmountCaptured       *int64            `json:"amount_captured"`
	AmountRefunded       int64             `json:"amount_refunded"`
	ApplicationFee       *string           `json:"application_fee"`
	ApplicationFeeAmount *int64            `json:"application_fee_amount"`
	BalanceTransaction   expandable        `json:"balance_transaction"`
	BillingDetails       wireContact       `json:"billing_details"`
	Captured             bool              `json:"captured"`
	Currency             string            `json:"currency"`
	Customer             expandable        `json:"customer"`
	Description          *string           `json:"description"`
	Dispute              expandable        `json:"dispute"`
	Disputed             bool              `json:"disputed"`
	FailureCode          *string           `json:"failure_code"`
	FailureMessage       *string           `json:"failure_message"`
	Invoice              expandable        `json:"invoice"`
	Livemode             bool              `json:"livemode"`
	Metadata             map[string]string `json:"metadata"`
	Outcome              wireOutcome       `json:"outcome"`
	Paid                 bool              `json:"paid"`
	PaymentIntent        expandable        `json:"payment_intent"`
	PaymentMethodDetails typed             `json:"payment_method_details"`
	PresentmentDetails   *wirePresentment  `json:"presentment_details,omitempty"`
	ReceiptEmail         *string           `json:"receipt_email"`
	ReceiptNumber        *string           `json:"receipt_number"`
	Refunded             bool              `json:"refunded"`
	Refunds              *wireList         `json:"refunds,omitempty"`
	SourceTransfer       *string           `json:"source_transfer"`
	Status               string            `json:"status"`
	Transfer             string            `json:"transfer,omitempty"`
	TransferData         *wireTransferData `json:"transfer_data"`
	TransferGroup        *string           `json:"transfer_group"`
}

type wireOutcome struct {
	NetworkStatus string  `json:"network_status"`
	Reason        *string `json:"reason"`
	RiskLevel     string  `json:"risk_level"`
	Type          string  `json:"type"`
}

type wirePresentment struct {
	Amount   int64  `json:"presentment_amount"`
	Currency string `json:"presentment_currency"`
}

type wireTransferData struct {
	Amount      *int64 `json:"amount"`
	Destination string `json:"destination"`
}

func (c *charge) wire(e expansion) object {
	w := &wireCharge{
		wireHeader:           c.header(kindCharge),
		Amount:               c.Amount,
		AmountCaptured:       new(c.AmountCaptured),
		AmountRefunded:       c.AmountRefunded,
		ApplicationFeeAmount: orNull(c.ApplicationFee),
		BalanceTransaction:   link(c.transaction, e, "balance_transaction"),
		BillingDetails:       wireContact{Email: orNull(c.BillingEmail), Name: orNull(c.BillingName), Phone: orNull(c.BillingPhone)},
		Captured:             c.captured(),
		Currency:             c.Currency,
		Customer:             link(c.customer, e, "customer"),
		Description:          orNull(c.Description),
		Dispute:              link(c.disputes.newest(), e, "dispute"),
		Disputed:             c.disputed(),
		Invoice:              link(c.invoice, e, "invoice"),
		Livemode:             c.live,
		Metadata:             c.Metadata,
		Outcome:              wireOutcome{NetworkStatus: "approved_by_network", RiskLevel: "normal", Type: "authorized"},
		Paid:                 c.Status == statusSucceeded,
		PaymentIntent:        link(c.intent, e, "payment_intent"),
		PaymentMethodDetails: c.wireMethod(),
		ReceiptEmail:         orNull(c.ReceiptEmail),
		ReceiptNumber:        orNull(c.ReceiptNumber),
		Refunded:             c.fullyRefunded(),
		Status:               c.Status,
		TransferGroup:        orNull(c.TransferGroup),
	}
	if c.released == c.Amount {
		w.AmountCaptured = nil
	}
	if c.Status == statusFailed {
		w.FailureCode, w.FailureMessage = new(c.FailureCode), new("The payment was declined.")
		w.Outcome.NetworkStatus, w.Outcome.Type, w.Outcome.Reason = "declined_by_network", "issuer_declined", new("generic_decline")
	}
	if c.Presentment.Currency != "" {
		w.PresentmentDetails = new(wirePresentment(c.Presentment))
	}
	if c.ApplicationFee > 0 {
		w.ApplicationFee = new(c.relatedID("fee"))
	}
	if c.Method == methodStripeAccount {
		w.SourceTransfer = new(c.relatedID("tr"))
	}
	if c.Transfer {
		w.Transfer, w.TransferData = c.relatedID("tr"), &wireTransferData{Destination: destinationAccountID}
	}
	if inner, ok := e["refunds"]; ok {
		all := c.refunds.all()
		newest := slices.Clone(all[max(0, len(all)-defaultPageSize):])
		slices.Reverse(newest)
		w.Refunds = embeddedList("/v1/charges/"+c.id+"/refunds", wireAll(newest, inner["data"]), len(all))
	}
	return w
}

// relatedID is a stable id for an object that the simulator refers to but does not keep.
func (r *record) relatedID(prefix string) string {
	seq := r.seq
	return seq.next(prefix)
}
