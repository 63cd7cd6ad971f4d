package safety

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

// numbered returns count copies of an object, named prefix-0 and so on.
func numbered(count int, prefix string, object func(name string) string) []string {
	objects := make([]string, count)
	for i := range objects {
		objects[i] = object(fmt.Sprint(prefix, "-", i))
	}
	return objects
}

func plainConfigMap(name string) string { return configMap(name) }

func TestManyNewObjectsAreCheckedByOneListingButSecretsNever(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	secrets := numbered(10, "key", func(name string) string { return strings.Replace(secret, "name: key", "name: "+name, 1) })
	w.deploy(shop, chart(append(numbered(10, "part", plainConfigMap), secrets...)...))
	reads := func(resource string) int { return len(w.controller.Proxy.Requests(proxy.Is("get", resource, ""))) }
	w.Must(harness.Equal(reads("configmaps"), 0))
	w.Must(harness.Equal(reads("secrets"), len(secrets)))
}

func TestOneTakenObjectAmongManyIsRefused(t *testing.T) {
	t.Parallel()
	for name, arrange := range map[string]func(*world){
		"listed": func(*world) {},
		"beyond the listing's limit": func(w *world) {
			for _, other := range numbered(60, "earlier", plainConfigMap) {
				w.Apply(other)
			}
		},
		"with listing refused": func(w *world) {
			w.controller.Proxy.On(proxy.Is("list", "configmaps", ""), proxy.Fail(http.StatusForbidden))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			arrange(w)
			w.Apply(configMap("part-7"))
			w.ask(shop, chart(numbered(10, "part", plainConfigMap)...))
			w.AwaitStalled(shop, "ObjectExists", w.named("ConfigMap/part-7"))
			w.WantHistory(shop)
			w.wantGone("ConfigMap/part-0")
		})
	}
}
