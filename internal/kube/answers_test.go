package kube

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
)

// cannedAnswer arrives one byte at a time.
type cannedAnswer string

func (a cannedAnswer) RoundTrip(*http.Request) (*http.Response, error) {
	body := io.NopCloser(iotest.OneByteReader(strings.NewReader(string(a))))
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {acceptObject}}, Body: body}, nil
}

func readAnswer(t *testing.T, path, answer string, maxBytes int) (string, error) {
	resp, err := answerLimits{cannedAnswer(answer), maxBytes}.RoundTrip(httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return string(text), err
}

func TestOnlyWhatNestsTooDeeplyInAListingIsLeftOut(t *testing.T) {
	nested := func(levels int, inside string) string {
		return `{"a":"\\","b":"\"` + strings.Repeat("[", 2*maxNesting) + `","c":` + strings.Repeat("[", levels-1) + inside + strings.Repeat("]", levels-1) + `,"d":1}`
	}
	const list, inside = "/apis/example.com/v1/namespaces/a/shops", `"]\"]",1`
	deep, honest := nested(3*maxNesting, inside), nested(maxNesting-1, inside)
	for _, test := range []struct{ path, answer, want string }{
		{list, honest, honest},
		{list, deep, nested(maxNesting, "")},
		{"/apis/example.com/v1/shops?watch=true", deep + honest, nested(maxNesting, "") + honest},
		{list + "/one", deep, deep},
	} {
		if got, err := readAnswer(t, test.path, test.answer, 0); got != test.want || err != nil {
			t.Errorf("%s gives %d bytes and %v, want %d", test.path, len(got), err, len(test.want))
		}
	}
}

func TestTheLimitOnLengthHoldsForEachEventOfAWatch(t *testing.T) {
	events, long := strings.Repeat(`{"type":"ADDED"}`+"\n", 100), "{"+strings.Repeat("\n", 200)+"}"
	for _, test := range []struct {
		path, answer string
		refused      bool
	}{{"/api/v1/pods?watch=true", events, false}, {"/api/v1/pods?watch=true", long, true}, {"/api/v1/pods", events, true}} {
		if _, err := readAnswer(t, test.path, test.answer, 100); (err != nil) != test.refused {
			t.Errorf("%s with %d bytes gives %v", test.path, len(test.answer), err)
		}
	}
}
