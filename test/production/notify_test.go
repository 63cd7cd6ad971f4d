package production

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/test/harness"
)

// chat is a webhook. It is busy at the first post, and answers none while it is locked.
type chat struct {
	sync.RWMutex
	url    string
	mu     sync.Mutex
	busy   bool
	events []string
	texts  string
}

func newChat(t *testing.T) *chat {
	t.Helper()
	c := &chat{busy: true}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var message struct {
			Text     string
			Windvane struct{ Event, Name string }
		}
		err := json.NewDecoder(r.Body).Decode(&message)
		c.RLock()
		defer c.RUnlock()
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.busy || err != nil {
			c.busy = false
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		c.events, c.texts = append(c.events, message.Windvane.Name+" "+message.Windvane.Event), c.texts+message.Text
	}))
	t.Cleanup(server.Close)
	c.url = server.URL + "/hooks/webhook-token"
	return c
}

func (c *chat) heard() (events, texts string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return strings.Join(c.events, ", "), c.texts
}

func TestEachPieceOfNewsIsPostedOnceMaskedAndAsText(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.publishApp("app", chartrepo.Files{"templates/check.yaml": "{{ if .Values.broken }}{{ fail (print \"<!channel> ``` @all \" .Values.message) }}{{ end }}"})
	s.secret("db", "password", "hunter2-password")
	const from = "valuesFrom: [{kind: Secret, name: db, key: password, targetPath: message}]"
	controller := s.StartController()
	s.app("old")
	s.AwaitReady("old")

	receiver := newChat(t)
	flag := "--notify-url-file=" + s.WriteFile("url", receiver.url+"\r\n")
	var want []string
	step := func(event string, spec ...string) {
		t.Helper()
		controller.Kill()
		controller = s.StartController(flag)
		s.app("web", append(spec, from)...)
		want = append(want, "web "+event)
		s.Eventually("the news", func() error {
			events, _ := receiver.heard()
			return harness.Equal(events, strings.Join(want, ", "))
		})
	}
	step("deployed")
	step("failed", "values: {broken: true}")
	step("recovered")
	step("waiting", always, "values: {tag: v1}")
	step("deployed", "values: {tag: v1}")
	_, texts := receiver.heard()
	s.Must(holdsAll(texts, "‹!channel› ''' @all ***", "windvane approve web"))
	if strings.Count(texts, "```") != 2*len(want) || strings.Contains(texts, "hunter2") {
		t.Errorf("the messages are:\n%s", texts)
	}

	receiver.Lock()
	defer receiver.Unlock()
	for _, name := range []string{"a", "b", "c"} {
		s.app(name)
		s.AwaitReady(name)
	}
	if strings.Contains(controller.Log(), "webhook-token") {
		t.Error("the log shows the URL")
	}
}
