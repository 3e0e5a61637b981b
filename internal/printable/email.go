package printable

import (
	"regexp"
	"strings"
	"unicode/utf8"
)

var (
	// The parts of a longer address that can stand before and after a whole one.
	longerBefore = regexp.MustCompile(`[\p{Latin}\pN][.+_%'-]*$`)
	longerAfter  = regexp.MustCompile(`^[.-]*[A-Za-z0-9]`)
)

// MaskEmail replaces an email in a text, in any capitals, and leaves alone a longer one that contains it.
func MaskEmail(text, email string) string {
	if !strings.Contains(text, "@") {
		return text
	}
	var out strings.Builder
	done := 0
	for _, at := range regexp.MustCompile(`(?i)`+regexp.QuoteMeta(email)).FindAllStringIndex(text, -1) {
		before := text[max(0, at[0]-4*utf8.UTFMax):at[0]]
		if !longerBefore.MatchString(before) && !longerAfter.MatchString(text[at[1]:]) {
			out.WriteString(text[done:at[0]] + "[erased]")
			done = at[1]
		}
	}
	return out.String() + text[done:]
}
