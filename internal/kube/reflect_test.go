package kube

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// An API server whose etcd cannot report a watch's progress answers so; the sandbox's etcd can.
func TestAFeedListsWhereAStreamedListingIsRefused(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := `{"metadata": {"resourceVersion": "7"}, "items": [{"metadata": {"name": "shop", "resourceVersion": "7"}}]}`
		if query := r.URL.Query(); query.Has("sendInitialEvents") {
			answer = `{"type": "ERROR", "object": {"kind": "Status", "status": "Failure", "reason": "InternalError", "code": 500}}`
		} else if query.Has("watch") {
			<-r.Context().Done()
			return
		}
		if _, err := io.WriteString(w, answer); err != nil {
			t.Log(err)
		}
	}))
	t.Cleanup(server.Close)
	cluster, err := NewCluster(t.Context(), &rest.Config{Host: server.URL}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	woken, shop := make(chan struct{}, 1), types.NamespacedName{Name: "shop"}
	f := cluster.feeds.subscribe(feedKey{resource: Resource{Kind: Namespace, Name: "namespaces"}}, shop, NewWatcher(func() { woken <- struct{}{} }))
	select {
	case <-woken:
	case <-time.After(time.Minute):
	}
	if found, current := f.read(shop); !current || len(found) != 1 {
		t.Errorf("the feed holds %v; current: %v", found, current)
	}
}
