package printable

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
)

func TestLine(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ in, want string }{
		"other scripts":   {"Zoë 返金 می\u200cخواهم 👩\u200d💻", "Zoë 返金 می\u200cخواهم 👩\u200d💻"},
		"line breaks":     {"a\r\nb\tc\u2028", `a\r\nb\tc\u2028`},
		"escape sequence": {"\x1b[2J\x07", `\u001b[2J\u0007`},
		"C1 and delete":   {"\u009b31m\x7f", `\u009b31m\u007f`},
		"bidi":            {"\u202eabc\u2066", `\u202eabc\u2066`},
		"invisible tag":   {"\U000e0041", `\udb40\udc41`},
		"not UTF-8":       {"a\x9bb", `a\ufffdb`},
	} {
		if got := Line(c.in); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestWriteJSON_KeepsEveryCharacterAndLetsNoneAct(t *testing.T) {
	t.Parallel()
	var text strings.Builder
	for r := range rune(0x3000) {
		text.WriteRune(r)
	}
	text.WriteString("\U000e0041😀")

	var out strings.Builder
	if err := WriteJSON(&out, text.String()); err != nil {
		t.Fatal(err)
	}
	var back string
	if err := json.Unmarshal([]byte(out.String()), &back); err != nil || back != text.String() {
		t.Errorf("the text did not survive: %v", err)
	}
	for _, r := range strings.TrimSuffix(out.String(), "\n") {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			t.Errorf("%U is written raw", r)
		}
	}
}
