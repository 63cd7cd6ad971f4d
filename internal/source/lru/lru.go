// Package lru is a cache that is bounded by the weight of what it holds.
package lru

import (
	"container/list"
	"sync"
)

// Cache drops its least recently used entries when it is over its bound. It always keeps the newest entry,
// whatever that weighs. It is safe for concurrent use.
type Cache[K comparable, V any] struct {
	mu     sync.Mutex
	bound  int64
	weight int64
	order  list.List
	byKey  map[K]*list.Element
}

type entry[K comparable, V any] struct {
	key    K
	value  V
	weight int64
}

// New returns an empty cache.
func New[K comparable, V any](bound int64) *Cache[K, V] {
	return &Cache[K, V]{bound: bound, byKey: map[K]*list.Element{}}
}

// Get returns the value for key, and counts as a use of it.
func (c *Cache[K, V]) Get(key K) (value V, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	element, ok := c.byKey[key]
	if !ok {
		return value, false
	}
	c.order.MoveToFront(element)
	return element.Value.(entry[K, V]).value, true
}

// Add sets the value for key.
func (c *Cache[K, V]) Add(key K, value V, weight int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old, ok := c.byKey[key]; ok {
		c.remove(old)
	}
	c.byKey[key] = c.order.PushFront(entry[K, V]{key, value, weight})
	c.weight += weight
	for c.weight > c.bound && c.order.Len() > 1 {
		c.remove(c.order.Back())
	}
}

// Len returns the number of entries.
func (c *Cache[K, V]) Len() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.order.Len()
}

func (c *Cache[K, V]) remove(element *list.Element) {
	removed := c.order.Remove(element).(entry[K, V])
	delete(c.byKey, removed.key)
	c.weight -= removed.weight
}
