package server

import (
	"time"

	"stripe-provider/internal/alert"
)

var lostAlert = alert.Alert{
	ID:     "ledger-lost",
	Text:   "Redis has lost the ledger. What executed is being restored from Stripe; refusals, keys in doubt and any pause are gone.",
	Repeat: time.Hour,
}

func deniedAlert(cause string) alert.Alert {
	return alert.Alert{
		ID:     "stripe-denied:" + cause,
		Text:   "Stripe refuses our API key (" + cause + "). Calls that need it answer 503. Run: stripe-provider doctor",
		Repeat: time.Hour,
	}
}
