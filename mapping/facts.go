package mapping

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"

	"stripe-provider/contract"
)

// Facts are what the merchant's own system says of a customer, as JSON values by name.
type Facts map[string]json.RawMessage

// AddFacts adds facts to a customer's attributes, and returns the names of those that it left
// out. It fails if they do not all fit, since a policy must not decide on some of them.
func (o Options) AddFacts(all contract.Attributes, facts Facts) (leftOut []string, err error) {
	for _, name := range slices.Sorted(maps.Keys(facts)) {
		value := factAttribute(facts[name])
		switch _, taken := all[name]; {
		case value == nil, taken, name == creditBalance, o.isAttributeKey(name), !ValidAttributeName(name), NamesContactData(name):
			leftOut = append(leftOut, name)
		case len(all) == contract.MaxAttributes:
			return nil, contract.Errorf(contract.Unavailable,
				"CUSTOMER_FACTS_URL gave more attributes than fit: a customer can have %d, with the built-in ones and ATTRIBUTE_KEYS.", contract.MaxAttributes)
		default:
			all[name] = value
		}
	}
	return leftOut, nil
}

func factAttribute(raw json.RawMessage) contract.Attribute {
	var text string
	switch n, notNumber := strconv.ParseFloat(string(raw), 64); {
	case string(raw) == "true", string(raw) == "false":
		return metadataAttribute(string(raw), "boolean")
	case notNumber == nil && math.Abs(n) < math.Pow10(maxDigits):
		// A computed fraction, such as 0.30000000000000004, has more digits than it means.
		return numberAttribute(strconv.FormatFloat(n, 'g', maxDigits, 64))
	case json.Unmarshal(raw, &text) == nil:
		return metadataAttribute(text, "text")
	default:
		return nil
	}
}
