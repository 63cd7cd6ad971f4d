package queue

import (
	"testing"
	"time"
)

// survival returns after how long a watcher drops a member, whose clock is off by skew, and that renews until it dies.
func survival(skew, dies time.Duration) (after time.Duration, dropped bool) {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	watcher := line{Member{ID: "watcher"}, map[string]sighting{}}
	members := []Member{{ID: "other", Renewed: start.Add(min(dies, 0) + skew)}}
	for ; after < time.Minute; after += lookEvery {
		if after <= dies && after%renewEvery == 0 {
			members[0].Renewed = start.Add(after + skew)
		}
		if members = watcher.advance(members, start.Add(after)); members[0].ID == "watcher" {
			return after, true
		}
	}
	return after, false
}

func TestOnlyTheSilentAreDropped(t *testing.T) {
	for name, c := range map[string]struct{ skew, dies, want time.Duration }{
		"killed just now":             {0, 0, lifetime},
		"killed long ago":             {0, -time.Hour, shortestWatch},
		"killed, with its clock fast": {time.Hour, 0, lifetime},
		"alive":                       {0, time.Hour, 0},
		"alive, with its clock slow":  {-time.Hour, time.Hour, 0},
	} {
		after, dropped := survival(c.skew, c.dies)
		if dropped != (c.want > 0) || (dropped && after != c.want) {
			t.Errorf("%s: dropped is %t after %s, want after %s", name, dropped, after, c.want)
		}
	}
}

func TestAWaiterThatWasDroppedJoinsAtTheBack(t *testing.T) {
	now := time.Now()
	waiter := line{Member{ID: "waiter"}, map[string]sighting{}}
	members := waiter.advance([]Member{{ID: "a", Renewed: now}, {ID: "b", Renewed: now}}, now)
	if place := waiter.place(members); place != 2 {
		t.Errorf("its place is %d in %v", place, members)
	}
}
