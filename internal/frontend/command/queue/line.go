package queue

import (
	"slices"
	"time"
)

// Member is a command in the queue.
type Member struct {
	ID string `json:"id"`
	// Name describes it to those behind.
	Name string `json:"name"`
	// Renewed is its last sign of life, by its own clock.
	Renewed time.Time `json:"renewed"`
}

// sighting is a member's sign of life, and when this process first saw it.
type sighting struct{ renewed, at time.Time }

// line is one member's view of the queue. It does no I/O.
type line struct {
	self Member
	seen map[string]sighting
}

// advance returns the queue without its dead, and with this member in it and fresh.
func (l *line) advance(members []Member, now time.Time) []Member {
	members = slices.DeleteFunc(slices.Clone(members), func(m Member) bool { return m.ID != l.self.ID && l.isDead(m, now) })
	place := l.place(members)
	if place < 0 {
		place, members = len(members), append(members, l.self)
	}
	if now.Sub(members[place].Renewed).Abs() >= renewEvery {
		members[place].Renewed = now.UTC().Truncate(time.Millisecond)
	}
	return members
}

func (l *line) place(members []Member) int {
	return slices.IndexFunc(members, func(m Member) bool { return m.ID == l.self.ID })
}

// isDead does not take a member's clock on trust: CI runners disagree about
// the time, so one that seems long dead is still watched for a while.
func (l *line) isDead(m Member, now time.Time) bool {
	last, known := l.seen[m.ID]
	if !known || !last.renewed.Equal(m.Renewed) {
		l.seen[m.ID] = sighting{m.Renewed, now}
		return false
	}
	silent := now.Sub(last.at)
	return silent >= lifetime || (silent >= shortestWatch && now.Sub(m.Renewed) >= lifetime)
}
