package lru

import "testing"

func TestDropsTheLeastRecentlyUsedByWeight(t *testing.T) {
	cache := New[string, int](10)
	has := func(key string) bool { _, ok := cache.Get(key); return ok }
	cache.Add("a", 1, 4)
	cache.Add("b", 2, 4)
	cache.Add("b", 3, 4)
	if !has("a") {
		t.Fatal("a replaced entry was weighed twice")
	}
	cache.Add("c", 4, 4)
	if has("b") || !has("a") || !has("c") {
		t.Error("b, and only b, should be gone")
	}
	cache.Add("huge", 5, 100)
	if value, _ := cache.Get("huge"); value != 5 || cache.Len() != 1 {
		t.Error("the newest entry, and only that, should be left")
	}
}
