package intent

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // the image has no time zones of its own

	cron "github.com/netresearch/go-cron"
)

// Window is a recurring time in which a new revision may start.
type Window struct {
	opens cron.Schedule
	lasts time.Duration
	zone  *time.Location
}

// NewWindow reads a schedule of five fields, as a CronJob has, in a time zone such as Europe/Berlin. An empty zone is UTC.
func NewWindow(schedule string, lasts time.Duration, zone string) (Window, error) {
	const fields = cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.DowOrDom
	if lasts < time.Minute {
		return Window{}, fmt.Errorf("the duration is %s, and must be at least 1m", lasts)
	}
	location, err := time.LoadLocation(zone)
	if err != nil || location == time.Local { // that would depend on where the controller runs
		return Window{}, fmt.Errorf("the time zone %.70q is not known: it must be a name such as Europe/Berlin", zone)
	}
	var opens cron.Schedule
	if strings.Contains(schedule, "TZ=") {
		err = errors.New("the time zone goes into timeZone")
	} else if opens, err = cron.MustNewParser(fields).WithMaxSearchYears(searchYears).Parse(strings.TrimSpace(schedule)); err == nil && opens.Next(time.Unix(0, 0)).IsZero() {
		err = errors.New("no date matches it")
	}
	if err != nil {
		return Window{}, fmt.Errorf("the schedule %.70q cannot be used: %.200s", schedule, err.Error())
	}
	return Window{opens, lasts, location}, nil
}

// searchYears reaches from any day to a 29 February.
const searchYears = 9

// WindowAt reports whether one of the windows is open, and when that may next change, in that window's time zone.
// With no windows, it is always open.
func WindowAt(windows []Window, now time.Time) (open bool, until time.Time) {
	for _, w := range windows {
		opens := w.firstOpeningAfter(now.Add(-w.lasts))
		if !opens.After(now) {
			return true, opens.Add(w.lasts)
		}
		if until.IsZero() || opens.Before(until) {
			until = opens
		}
	}
	return len(windows) == 0, until
}

// firstOpeningAfter searches from an hour earlier: the library finds an opening that the clocks have jumped over only from before the jump.
func (w Window) firstOpeningAfter(since time.Time) time.Time {
	opens := since.Add(-time.Hour).In(w.zone)
	for !opens.After(since) && !opens.IsZero() {
		opens = w.opens.Next(opens)
	}
	return opens
}
