package sandbox_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

// proxied is a scenario with a client for ConfigMaps behind a proxy.
type proxied struct {
	*harness.Scenario
	proxy      *proxy.Proxy
	configMaps typedcorev1.ConfigMapInterface
	create     func(name string) error
}

func newProxied(t *testing.T) proxied {
	t.Helper()
	s := proxied{Scenario: suite.Scenario(t)}
	s.proxy = s.NewProxy("")
	s.configMaps = clientFor(s.Scenario, s.proxy.Config()).CoreV1().ConfigMaps(s.Namespace)
	s.create = func(name string) error {
		_, err := s.configMaps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		return err
	}
	return s
}

func TestAFaultAtTheSecondWrite(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		fault            proxy.Fault
		answered, stored string
	}{
		"cut before": {proxy.CutBefore(), "a", "a"},
		"cut after":  {proxy.CutAfter(), "a", "ab"},
		"lost reply": {proxy.LoseReply(), "ac", "abc"},
		"error":      {proxy.Fail(http.StatusInternalServerError), "ac", "ac"},
		"throttled":  {proxy.Throttle(1), "abc", "abc"},
		"delayed":    {proxy.Delay(time.Millisecond), "abc", "abc"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newProxied(t)
			rule := s.proxy.On(proxy.Nth(2, proxy.Writes), test.fault)
			var answered, stored string
			for _, name := range []string{"a", "b", "c"} {
				if s.create(name) == nil {
					answered += name
				}
				if s.Exists(name, &corev1.ConfigMap{}) {
					stored += name
				}
			}
			if answered != test.answered || stored != test.stored || rule.Hits() != 1 {
				t.Fatalf("answered %q and stored %q with %d hits, want %q and %q with 1", answered, stored, rule.Hits(), test.answered, test.stored)
			}
			s.proxy.Restore()
			s.Must(s.create("d"))
		})
	}
}

func TestRequestsAreRecorded(t *testing.T) {
	t.Parallel()
	s := suite.Scenario(t)
	p := s.NewProxy("")
	for _, contentType := range []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf} {
		config := p.Config()
		config.ContentType = contentType
		secrets := clientFor(s, config).CoreV1().Secrets(s.Namespace)
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "key"}, StringData: map[string]string{"a": "b"}}
		_, err := secrets.Create(t.Context(), secret, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		s.Must(err)
		_, err = secrets.Create(t.Context(), secret, metav1.CreateOptions{})
		s.Must(err)
		s.Must(secrets.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	}
	writes := fmt.Sprintf("create secrets %[1]s/key: 201 deletecollection secrets %[1]s: 200", s.Namespace)
	s.Must(harness.Equal(fmt.Sprint(p.Requests(proxy.Writes)), "["+writes+" "+writes+"]"))

	s.Through(p).Kubectl("get", "namespace", s.Namespace, "--subresource=status").Run()
	s.Must(harness.Equal(len(p.Requests(proxy.Is("get", "namespaces/status", s.Namespace))), 1))
}

func TestAnInjectedErrorHasItsType(t *testing.T) {
	t.Parallel()
	s := newProxied(t)
	s.proxy.On(proxy.Any, proxy.Fail(http.StatusForbidden))
	if err := s.create("a"); !apierrors.IsForbidden(err) {
		t.Fatalf("got %v, want Forbidden", err)
	}
}

func TestAHeldRequestLandsWhenLetGo(t *testing.T) {
	t.Parallel()
	s := newProxied(t)
	hold := s.proxy.On(proxy.Is("create", "configmaps", "held"), proxy.Hold())
	created := make(chan error, 1)
	go func() { created <- s.create("held") }()
	s.AwaitHit(hold)
	s.Must(s.create("free"))
	s.Must(harness.Equal(s.Exists("held", &corev1.ConfigMap{}), false))
	hold.Remove()
	s.Must(<-created)
}

func TestWatchEventsComeLateAndInOrderUntilACut(t *testing.T) {
	t.Parallel()
	const delay = 300 * time.Millisecond
	s := newProxied(t)
	s.proxy.On(proxy.Is("watch", "", ""), proxy.DelayEvents(delay))
	watch, err := s.configMaps.Watch(t.Context(), metav1.ListOptions{ResourceVersion: "0"})
	s.Must(err)
	defer watch.Stop()

	start := time.Now()
	s.Must(s.create("a"))
	s.Must(s.create("b"))
	for _, want := range []string{"a", "b"} {
		s.Must(harness.Equal((<-watch.ResultChan()).Object.(*corev1.ConfigMap).Name, want))
		if waited := time.Since(start); waited < delay {
			t.Fatalf("the event came after %s, want at least %s", waited, delay)
		}
	}
	s.proxy.Cut()
	for event := range watch.ResultChan() {
		s.Must(harness.Equal(event.Type, "ERROR"))
	}
}
