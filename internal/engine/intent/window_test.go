package intent

import (
	"strings"
	"testing"
	"time"
)

func TestWindowsFollowTheirTimeZoneAcrossDaylightSaving(t *testing.T) {
	// In Berlin the clocks go forward on 2027-03-28 at 01:00 UTC, and back on 2027-10-31 at 01:00 UTC.
	for _, c := range []struct {
		schedule, zone, now string
		open                bool
		until               string
	}{
		{"0 2 * * 1-4", "Europe/Berlin", "2027-03-25 00:59", false, "2027-03-25 01:00"},
		{"0 2 * * 1-4", "Europe/Berlin", "2027-03-25 01:00", true, "2027-03-25 01:30"},
		{"0 2 * * 1-4", "Europe/Berlin", "2027-03-25 01:30", false, "2027-03-29 00:00"},
		{"30 2 * * *", "Europe/Berlin", "2027-03-28 00:00", false, "2027-03-28 01:30"},
		{"30 2 * * *", "Europe/Berlin", "2027-03-28 01:10", false, "2027-03-28 01:30"},
		{"30 2 * * *", "Europe/Berlin", "2027-03-28 01:30", true, "2027-03-28 02:00"},
		{"30 2 * * *", "Europe/Berlin", "2027-03-28 01:59", true, "2027-03-28 02:00"},
		{"30 2 * * *", "Europe/Berlin", "2027-03-28 02:00", false, "2027-03-29 00:30"},
		{"0 2 * * *", "Europe/Berlin", "2027-10-31 00:10", true, "2027-10-31 00:30"},
		{"0 2 * * *", "Europe/Berlin", "2027-10-31 00:40", false, "2027-10-31 01:00"},
		{"0 2 * * *", "Europe/Berlin", "2027-10-31 01:30", false, "2027-11-01 01:00"},
		{"45 23 * * *", "", "2027-01-02 00:10", true, "2027-01-02 00:15"},
		{"0 9 * * *", "Asia/Kathmandu", "2027-01-01 00:00", false, "2027-01-01 03:15"},
		{"0 0 13 * FRI", "", "2027-01-02 00:00", false, "2027-01-08 00:00"}, // either day, as in a CronJob
		{"0 0 29 2 *", "", "2028-03-01 00:00", false, "2032-02-29 00:00"},
	} {
		window, err := NewWindow(c.schedule, 30*time.Minute, c.zone)
		if err != nil {
			t.Fatal(err)
		}
		const layout = "2006-01-02 15:04"
		now, _ := time.Parse(layout, c.now)
		if open, until := WindowAt([]Window{window}, now); open != c.open || until.UTC().Format(layout) != c.until {
			t.Errorf("%q in %q at %s: open is %t until %s, want %t until %s", c.schedule, c.zone, c.now, open, until.UTC().Format(layout), c.open, c.until)
		}
	}
}

func TestABadWindowIsRefusedWithItsCause(t *testing.T) {
	for _, c := range []struct{ schedule, zone, cause string }{
		{"0 2 * *", "", "5 fields"},
		{"0 0 2 * * *", "", "5 fields"},
		{"0 25 * * *", "", "25"},
		{"@every 1h", "", "@every"},
		{"0 0 30 2 *", "", "no date matches"},
		{"TZ=Europe/Berlin 0 2 * * *", "", "timeZone"},
		{"0 2 * * *", "Europe/Berlim", "Europe/Berlim"},
		{"0 2 * * *", "Local", "Local"},
		{"0 2 * * *", "../../etc/passwd", "not known"},
	} {
		if _, err := NewWindow(c.schedule, time.Hour, c.zone); err == nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%q in %q: got %v, want an error with %q", c.schedule, c.zone, err, c.cause)
		}
	}
}
