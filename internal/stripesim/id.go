package stripesim

// sequence numbers objects in order of creation and derives their ids.
type sequence uint64

const base62 = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

// next returns a new id. Ids are the same on every run but, like Stripe's, do not
// sort by age. A letter at least every 12 characters keeps them from ever looking
// like a card number.
func (s *sequence) next(prefix string) string {
	*s++
	n := scramble(uint64(*s))
	id := append(make([]byte, 0, len(prefix)+25), prefix...)
	id = appendBase62(append(id, "_Q"...), n)
	switch prefix {
	case "cus", "prod", "si", "req":
		return string(append(id, "Sm"...))
	default:
		return string(appendBase62(append(id, 'S'), scramble(n)))
	}
}

// scramble is the SplitMix64 finalizer. It is a bijection, so ids never collide.
func scramble(n uint64) uint64 {
	n = (n ^ n>>30) * 0xbf58476d1ce4e5b9
	n = (n ^ n>>27) * 0x94d049bb133111eb
	return n ^ n>>31
}

// appendBase62 appends the 11 digits that 64 bits need.
func appendBase62(dst []byte, n uint64) []byte {
	for range 11 {
		dst = append(dst, base62[n%62])
		n /= 62
	}
	return dst
}
