package stripesim

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
)

const maxClauses = 10

// query is a parsed Search query. The language has no parentheses, and joins all
// of its clauses the same way.
type query struct {
	clauses []clause
	or      bool
}

// clause is field, operator and value, as in -metadata["order"]:"17".
type clause struct {
	negated  bool
	field    string
	key      string // within metadata
	operator string
	value    string
	quoted   bool
}

func (c clause) isNull() bool { return !c.quoted && strings.EqualFold(c.value, "null") }

func parseQuery(text string) (query, error) {
	var q query
	var and bool
	p := queryParser{rest: strings.TrimSpace(text)}
	for {
		c, err := p.clause()
		if err != nil {
			return query{}, err
		}
		q.clauses = append(q.clauses, c)
		if len(q.clauses) > maxClauses {
			return query{}, fmt.Errorf("a query can have at most %d clauses", maxClauses)
		}
		if p.rest == "" {
			return q, nil
		}
		if p.takeWhile(unicode.IsSpace) == "" {
			return query{}, errors.New("clauses must be separated by spaces")
		}
		if p.keyword("OR") {
			q.or = true
		} else {
			p.keyword("AND") // A space alone means the same.
			and = true
		}
		if and && q.or {
			return query{}, errors.New("AND and OR cannot be mixed")
		}
	}
}

type queryParser struct{ rest string }

func (p *queryParser) take(prefix string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, prefix)
	return found
}

func (p *queryParser) takeWhile(accept func(rune) bool) string {
	rest := strings.TrimLeftFunc(p.rest, accept)
	taken := p.rest[:len(p.rest)-len(rest)]
	p.rest = rest
	return taken
}

func (p *queryParser) keyword(word string) bool {
	first, rest, _ := strings.Cut(p.rest, " ")
	if !strings.EqualFold(first, word) {
		return false
	}
	p.rest = strings.TrimSpace(rest)
	return true
}

func (p *queryParser) clause() (c clause, err error) {
	c.negated = p.take("-")
	c.field = p.takeWhile(func(r rune) bool { return r == '_' || r == '.' || !isSeparator(r) })
	if c.field == "" {
		return c, errors.New("expected a field name")
	}
	if c.field == "metadata" {
		if !p.take("[") {
			return c, errors.New("metadata needs a key in square brackets")
		}
		if c.key, err = p.quoted(); err != nil {
			return c, err
		}
		if !p.take("]") {
			return c, errors.New("expected ] after the metadata key")
		}
	}
	for _, operator := range []string{":", "~", ">=", "<=", ">", "<", "="} {
		if p.take(operator) {
			c.operator = operator
			break
		}
	}
	if c.operator == "" {
		return c, fmt.Errorf("expected an operator after %s", c.field)
	}
	c.quoted = p.atQuote()
	if c.quoted {
		c.value, err = p.quoted()
		return c, err
	}
	c.value = p.takeWhile(func(r rune) bool { return !unicode.IsSpace(r) })
	return c, nil
}

func (p *queryParser) atQuote() bool {
	return strings.HasPrefix(p.rest, `"`) || strings.HasPrefix(p.rest, "'")
}

// quoted reads a string in either kind of quotes. A backslash escapes the next character.
func (p *queryParser) quoted() (string, error) {
	if !p.atQuote() {
		return "", errors.New("expected a quoted string")
	}
	var value strings.Builder
	for i := 1; i < len(p.rest); i++ {
		if p.rest[i] == p.rest[0] {
			p.rest = p.rest[i+1:]
			return value.String(), nil
		}
		if p.rest[i] == '\\' && i+1 < len(p.rest) {
			i++
		}
		value.WriteByte(p.rest[i])
	}
	return "", errors.New("a string is not closed")
}

func isSeparator(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
