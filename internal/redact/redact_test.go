package redact

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"text/template"
	"unicode/utf8"

	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/internal/kube/elide"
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

// escapes are the template functions that change how a text is written.
var escapes = map[string]func(string) string{
	"quote":    strconv.Quote,
	"%+q":      strconv.QuoteToASCII,
	"squote":   func(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" },
	"toJson":   func(text string) string { out, _ := json.Marshal(map[string]string{"a": text}); return string(out) },
	"toYaml":   func(text string) string { out, _ := yaml.Marshal(map[string]string{"a": text}); return string(out) },
	"urlquery": url.QueryEscape,
	"path":     url.PathEscape,
	"html":     template.HTMLEscapeString,
	"js":       template.JSEscapeString,
	"b64enc":   func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) },
	"indent":   func(text string) string { return "  " + strings.ReplaceAll(text, "\n", "\n  ") },
	"regex":    regexp.QuoteMeta,
}

// The secret's words are too short to be found alone. What surrounds it must survive, and all else is the same for
// two secrets that differ only in those words: so nothing of them shows, in any encoding.
func TestNoLayersOfEscapesShowASecret(t *testing.T) {
	random, names := rand.New(rand.NewPCG(1, 2)), slices.Sorted(maps.Keys(escapes))
	joints := []string{`"`, "'", `\`, `\n`, " ", "  ", "&", "&amp;", "<", "%", "%41", "+", "/", ": ", "#", "\t", "\u00e4", "\U0001F600", "\x01", "@"}
	for range 2000 {
		parts := []string{"zqa"}
		for i := range 2 + random.IntN(25) {
			parts = append(parts, joints[random.IntN(len(joints))], "zqa")
			if i%7 == 6 {
				parts = append(parts, "\nzqa")
			}
		}
		secret := strings.Join(parts, "")
		text, twin, used := secret, strings.ReplaceAll(secret, "zqa", "xwb"), ""
		for range random.IntN(4) {
			name := names[random.IntN(len(names))]
			text, twin, used = escapes[name](text), escapes[name](twin), used+" "+name
		}
		got := masked("before "+text+" after", secret)
		other := masked("before "+twin+" after", strings.ReplaceAll(secret, "zqa", "xwb"))
		if got != other || !strings.HasPrefix(got, "before") || !strings.HasSuffix(got, "after") {
			t.Fatalf("%q through%s is masked as %q, and its twin as %q", secret, used, got, other)
		}
	}
}

func TestAWordIsMaskedOnlyWhereItMayBeTheSecret(t *testing.T) {
	const notes = "User admin, an administrator of wordpress, reads {.data.admin-password}: mysql -padmin"
	for data, want := range map[string]string{
		`{stringData: {admin-user: admin, database: wordpress}}`: notes,
		`{data: {username: YWRtaW4=}}`:                           notes,
		`{stringData: {user: admin, password: admin}}`:           "User ***, an administrator of wordpress, reads {.data.admin-password}: mysql -p***",
		`{stringData: {anything: wordpress}}`:                    strings.Replace(notes, "wordpress", Mask, 1),
	} {
		var secret map[string]any
		if err := yaml.Unmarshal([]byte(data), &secret); err != nil {
			t.Fatal(err)
		}
		if got := masked(notes, SecretData(secret)...); got != want {
			t.Errorf("with %s, got %q", data, got)
		}
	}
}

func TestASparedPassageHidesNoSecretThatItOnlyTouches(t *testing.T) {
	var set Set
	set.Add("admin", "as admin with more")
	set.Spare("Log in as admin with", "admin")
	if got, want := set.Apply("Log in as admin with admin. Log in as admin with more."), "Log in as admin with ***. Log in ***."; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAMessageShowsNoValueOfAnErrorInRendering(t *testing.T) {
	for text, want := range map[string]string{
		`- at '/a': 'it\'s' does not match pattern '^a$'`:                 `- at '/a': *** does not match pattern '^a$'`,
		`- at '/a': 'x' is not valid uri: parse "x"`:                      `- at '/a': *** is not valid uri`,
		`- at '/a': maximum: got 1,234,567, want 9`:                       `- at '/a': maximum: got ***, want 9`,
		`a.yaml: yaml: unknown anchor 'x' referenced`:                     `a.yaml: yaml: unknown anchor *** referenced`,
		"a.yaml: yaml: line 1: cannot unmarshal !!str `x y` into int":     "a.yaml: yaml: line 1: cannot unmarshal !!str *** into int",
		`at <.Values.a>: range can't iterate over x y`:                    `at <.Values.a>: range can't iterate over ***`,
		`error calling tpl: cannot parse template "x {{": unclosed`:       `error calling tpl: cannot parse template ***: unclosed`,
		`error calling include: executing "a" at <include "b" .>: failed`: `error calling include: executing "a" at <include "b" .>: failed`,
		`execution error at (a.yaml:1:2): set "mode" to 'ha'`:             `execution error at (a.yaml:1:2): set "mode" to 'ha'`,
	} {
		if got := new(Set).Message(text, 1000); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestNoCutOfALongMessageShowsAPartOfASecret(t *testing.T) {
	secret := strings.Repeat("zq-", 10_000)
	var set Set
	set.Add(secret, "short-zq-one")
	for _, middle := range []string{secret, strings.Repeat("short-zq-one ", 100_000)} {
		if got := set.Message("subject "+middle+" cause", 1800); strings.Contains(got, "zq") || !strings.HasPrefix(got, "subject") || !strings.HasSuffix(got, "cause") {
			t.Errorf("got %q", got)
		}
	}
}

func TestWhatIsLeftOfASecretAfterItsQuotationsAreGoneIsMasked(t *testing.T) {
	random, names := rand.New(rand.NewPCG(3, 4)), slices.Sorted(maps.Keys(escapes))
	joints := []string{`"`, `"`, "'", " '", `\`, " ", "&", "<", "+", ": ", "\u00e4", "{", "&{", "}", "[", "]", ".A{", "\n"}
	for range 3000 {
		parts := []string{"zq0"}
		for range 2 + random.IntN(8) {
			parts = append(parts, joints[random.IntN(len(joints))], "zq", strconv.Itoa(random.IntN(100)))
		}
		secret := strings.Join(parts, "")
		text, used := secret, ""
		for range random.IntN(3) {
			name := names[random.IntN(len(names))]
			text, used = escapes[name](text), used+" "+name
		}
		cut := elide.Values("denied: " + text + " is weak")
		if got := masked(cut, secret); strings.Contains(got, "zq") || !strings.HasPrefix(got, "denied") {
			t.Errorf("%q through%s is cut to %q, and masked as %q", secret, used, cut, got)
		}
	}
	const refusal = "name: Invalid value: ***: a value must be short"
	if got := masked(refusal, `{"a": "value"}`); got != refusal {
		t.Errorf("got %q", got)
	}
}
