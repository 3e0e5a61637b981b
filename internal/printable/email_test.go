package printable

import "testing"

func TestMaskEmail(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"ann@example.com": "[erased]",
		"Paid ANN@Example.com. Told 'ann@example.com'":              "Paid [erased]. Told '[erased]'",
		"<ann@example.com>,ann@example.com\nmailto:ann@example.com": "<[erased]>,[erased]\nmailto:[erased]",
		"宛先ann@example.comへ":                                        "宛先[erased]へ",
		"jo.ann@example.com joann@example.com o'ann@example.com":    "jo.ann@example.com joann@example.com o'ann@example.com",
		"ann@example.com.au ann@example.community ann@exampleXcom":  "ann@example.com.au ann@example.community ann@exampleXcom",
	} {
		if got := MaskEmail(text, "ann@example.com"); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}
