// Package contract is Chargeless's side of the wire: the types, error codes,
// request rules and signatures of merchant-provider/v1, and the envelope of
// events/v1. It knows nothing of Stripe or Redis.
package contract
