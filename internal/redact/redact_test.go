package redact

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"sigs.k8s.io/yaml"
)

func masked(text string, secrets ...string) string {
	var set Set
	set.Add(secrets...)
	return set.Apply(text)
}

func TestASecretIsMaskedHoweverItIsPrinted(t *testing.T) {
	for _, secret := range []string{"Zq7plain", `Zq7"quoted\Zq7`, "Zq7<html>&Zq7", "Zq7 first\r\n  Zq7 second\n", "Zq7'single Zq7", "Zq7\u00e4\u00f6\x01Zq7"} {
		inJSON, err := json.Marshal(secret)
		if err != nil {
			t.Fatal(err)
		}
		for _, text := range []string{secret, fmt.Sprintf("%q", secret), string(inJSON), fmt.Sprintf("%q", inJSON)} {
			if got := masked("before "+text+" after", secret); strings.Contains(got, "Zq7") || !strings.HasPrefix(got, "before ") {
				t.Errorf("%q is masked as %q", text, got)
			}
		}
	}
}

func TestASecretIsMaskedInYAMLThatQuotesOrFoldsIt(t *testing.T) {
	for _, secret := range []string{"'Zq7's: Zq7", strings.Repeat("Zq7word ", 30) + "end"} {
		text, err := yaml.Marshal(map[string]string{"password": secret})
		if err != nil {
			t.Fatal(err)
		}
		if got := masked(string(text), secret); strings.Contains(got, "Zq7") {
			t.Errorf("%q is masked as %q", text, got)
		}
	}
}

func TestASecretIsMaskedAnywhereInBase64(t *testing.T) {
	const secret = "correct-horse-battery"
	for _, user := range []string{"", "a:", "ab:", "abc:"} {
		encoded := base64.StdEncoding.EncodeToString([]byte(user + secret + "@db"))
		// What is left stands for the text around the secret, and a few bits of its first and last byte.
		for _, saved := range []string{secret, secret + "\n"} {
			if got := masked(encoded, saved); len(got) > len(encoded)-len(secret) {
				t.Errorf("with %q, %q is masked as %q", saved, encoded, got)
			}
		}
	}
}

func TestMaskingLeavesTheRestReadable(t *testing.T) {
	var set Set
	set.AddValues(map[string]any{"pin": "1", "port": 20270102123456.0, "on": true, "users": []any{"shop", "token", "token-and-more"}})
	set.Add("saved-with-a-line-end\n", " \r\n\r\n")
	set.Allow("shop")
	got := set.Apply(`shop: revision 1 is true: "1" 20270102123456 2.0270102123456e+13 token-and-more` + "\n  saved-with-a-line-end")
	if want := `shop: revision 1 is true: "***" *** *** ***` + "\n  ***"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestShortenKeepsTheSubjectAndTheCause(t *testing.T) {
	got := Shorten("subject "+strings.Repeat("\u00e4", 500)+" cause", 100)
	if len(got) > 100 || !utf8.ValidString(got) || !strings.HasPrefix(got, "subject") || !strings.HasSuffix(got, "cause") {
		t.Errorf("got %q", got)
	}
}
