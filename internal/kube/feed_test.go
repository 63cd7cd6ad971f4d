package kube

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
)

func version(uid types.UID, resourceVersion int) *Live {
	return &Live{Name: "shop", UID: uid, ResourceVersion: fmt.Sprint(resourceVersion)}
}

// A feed hears of one object from its watch and from answers to requests, in any order.
func TestAFeedNeverGoesBackInTime(t *testing.T) {
	type news func(*feed) error
	answered := func(live *Live) news { return func(f *feed) error { f.learn(live); return nil } }
	deleted := func(live *Live) news { return func(f *feed) error { f.forget(live); return nil } }
	event := func(live *Live) news { return func(f *feed) error { return f.Update(newSummaryObject(live)) } }
	goneEvent := func(live *Live) news { return func(f *feed) error { return f.Delete(newSummaryObject(live)) } }
	listed := func(resourceVersion string, all ...*Live) news {
		var objects []any
		for _, live := range all {
			objects = append(objects, newSummaryObject(live))
		}
		return func(f *feed) error { return f.Replace(objects, resourceVersion) }
	}
	for name, c := range map[string]struct {
		news []news
		want string
	}{
		"an event older than a write":            {[]news{answered(version("a", 12)), event(version("a", 9))}, "12"},
		"an answer after the deletion's event":   {[]news{event(version("a", 9)), goneEvent(version("a", 11)), answered(version("a", 9))}, ""},
		"an event older than our own deletion":   {[]news{event(version("a", 9)), deleted(version("a", 9)), event(version("a", 10))}, ""},
		"the deletion of what has been replaced": {[]news{event(version("a", 9)), answered(version("b", 12)), goneEvent(version("a", 11))}, "12"},
		"a replacement for our own deletion":     {[]news{event(version("a", 9)), deleted(version("a", 9)), answered(version("b", 12))}, "12"},
		"a listing older than a write":           {[]news{answered(version("a", 12)), listed("10")}, "12"},
		"a listing that misses an older object":  {[]news{event(version("a", 9)), listed("10")}, ""},
		"a listing older than our own deletion":  {[]news{event(version("a", 9)), deleted(version("a", 9)), listed("10", version("a", 9))}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFeed(feedKey{})
			for _, tell := range c.news {
				if err := tell(f); err != nil {
					t.Fatal(err)
				}
			}
			var versions []string
			found, _ := f.read(types.NamespacedName{Name: "shop"})
			for _, live := range found {
				versions = append(versions, live.ResourceVersion)
			}
			if got := strings.Join(versions, " "); got != c.want {
				t.Errorf("it holds version %q, want %q", got, c.want)
			}
		})
	}
}
