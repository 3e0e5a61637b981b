package mapping

import (
	"crypto/sha256"
	"fmt"
	"net/http"

	"stripe-provider/contract"
)

// derivedKey is Stripe's idempotency key for another write made for key. It is
// a digest, because a suffix could take it past Stripe's 255 characters.
func derivedKey(purpose, key string) string {
	return fmt.Sprintf("chargeless-%s:%x", purpose, sha256.Sum256([]byte(key)))
}

// ResendKey is the idempotency key under which a write is sent once Stripe has
// stored an error under so many of its keys. A rebuild works it out again, so
// every later release must derive the same.
func ResendKey(key string, number int) string {
	if number == 0 {
		return key
	}
	return derivedKey(fmt.Sprint("resend-", number), key)
}

// SentFor reports whether one of Stripe's idempotency keys is key, or a ResendKey of it.
func SentFor(key, stripeKey string) bool {
	var number int
	_, _ = fmt.Sscanf(stripeKey, "chargeless-resend-%d:", &number) // any other leaves it 0
	return stripeKey == key || stripeKey == ResendKey(key, number)
}

// FenceWrite is an update of request's target that changes nothing. Stripe stores
// only what it has begun to execute, so a request that is bound to fail would not
// do. It replays this one only if it is the same in every release.
func FenceWrite(key string, request contract.Mutation) Write {
	path := "/v1/subscriptions/"
	if request.Kind == contract.KindRefund {
		path = "/v1/charges/"
	}
	return Write{Method: http.MethodPost, Path: path + request.TargetRef, IdempotencyKey: key}
}
