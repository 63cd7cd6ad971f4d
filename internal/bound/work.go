package bound

import (
	"cmp"
	"time"

	"golang.org/x/sync/errgroup"
)

// atOnce is how many requests one release has in flight.
const atOnce = 8

// Each works on all items, several at once. It returns the first error in the items' order, so that the same faults give the same message.
func Each[T any](items []T, work func(T) error) error {
	_, err := Map(items, func(item T) (struct{}, error) { return struct{}{}, work(item) })
	return err
}

// Map is Each for work that has a result. The results are in the items' order.
func Map[T, R any](items []T, work func(T) (R, error)) ([]R, error) {
	return MapFew(atOnce, items, work)
}

// MapFew is Map for work that takes so much memory that it needs a lower limit.
func MapFew[T, R any](limit int, items []T, work func(T) (R, error)) ([]R, error) {
	if len(items) == 1 {
		result, err := work(items[0])
		return []R{result}, err
	}
	results, errs := make([]R, len(items)), make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(limit)
	for i, item := range items {
		group.Go(func() error {
			results[i], errs[i] = work(item)
			return errs[i]
		})
	}
	if group.Wait() == nil {
		return results, nil
	}
	return results, cmp.Or(errs...)
}

// Doubling returns the pause after so many failures: first, doubled for each failure after the first, up to longest.
func Doubling(first, longest time.Duration, failures int) time.Duration {
	return min(first<<min(max(failures-1, 0), 16), longest)
}
