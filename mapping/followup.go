package mapping

import (
	"net/http"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
)

// CreditNoteWrite links a refund that has been made to a new credit note. It
// never sends refund_amount, which would refund again.
func CreditNoteWrite(key, invoice, refund string, refunded contract.Money) Write {
	amount, _ := stripeAmount(refunded) // Stripe has refunded exactly this
	return newWrite(http.MethodPost, "/v1/credit_notes", derivedKey("credit-note", key), &stripe.CreditNoteParams{
		Invoice: &invoice, Refund: &refund, Amount: &amount, EmailType: new("none"),
		Metadata: map[string]string{keyField: key},
	})
}

// VoidWrite voids an invoice, which cannot be undone.
func VoidWrite(key, invoice string) Write {
	return newWrite(http.MethodPost, "/v1/invoices/"+invoice+"/void", derivedKey("void-"+invoice, key), &stripe.InvoiceVoidInvoiceParams{})
}
