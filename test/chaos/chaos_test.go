package chaos

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

// calmEvery is how many kills come between two pauses in which all must settle. Without those, the next edit could free a stuck release unseen.
const calmEvery = 50

// storm deals the blows.
type storm struct {
	*fleet
	dice *rand.Rand

	kills, leaderKills, freezes, outages, edits int

	// helmBusy holds the releases that a Helm CLI is at.
	helmBusy               sync.Map
	helms                  sync.WaitGroup
	helmRuns, helmRefusals atomic.Int64
}

func TestChaos(t *testing.T) { //nolint:paralleltest // the handover is timed, so the tests take turns
	s := &storm{fleet: newFleet(t), dice: rand.New(rand.NewPCG(*seed, 0))}
	began := time.Now()
	defer func() {
		s.helms.Wait()
		t.Logf("seed %d, %s: %d kills (%d of the leader), %d freezes, %d outages, %d edits, %d Helm runs (%d of them refused or failed)",
			*seed, time.Since(began).Round(time.Second), s.kills, s.leaderKills, s.freezes, s.outages, s.edits, s.helmRuns.Load(), s.helmRefusals.Load())
		s.judge()
	}()
	for _, r := range s.releases {
		s.edit(r)
	}
	for i := range s.replicas {
		s.start(i, harness.ControllerOptions{})
	}
	for s.kills < *kills {
		for calm := min(s.kills+calmEvery, *kills); s.kills < calm; {
			if time.Since(began) > *limit {
				t.Errorf("the limit of %s allowed only %d kills", *limit, s.kills)
				s.calm()
				return
			}
			s.strike()
		}
		s.calm()
		t.Logf("all settled after %d kills", s.kills)
	}
}

func (s *storm) calm() {
	s.t.Helper()
	s.helms.Wait()
	s.awaitSettled()
}

// strike gives the replicas work, and then gets in their way.
func (s *storm) strike() {
	s.editSome()
	if s.dice.IntN(3) == 0 {
		s.runHelm()
	}
	switch roll := s.dice.IntN(100); {
	case roll < 65:
		s.leaderKills++
		s.kill(s.busyLeader())
	case roll < 85:
		s.kill(1 - s.leader())
	case roll < 95:
		s.freeze(s.replicas[s.busyLeader()])
	default:
		s.busyLeader()
		s.outage()
	}
}

// pick favours a few releases, so that blows often meet an operation that is under way.
func (s *storm) pick() *release {
	if s.dice.IntN(2) == 0 {
		return s.releases[(s.kills/calmEvery*3+s.dice.IntN(3))%len(s.releases)]
	}
	return s.releases[s.dice.IntN(len(s.releases))]
}

func (s *storm) editSome() {
	for range 1 + s.dice.IntN(2) {
		s.edits++
		s.edit(s.pick())
	}
}

// busyLeader returns the leader as it sends one of its next writes, or has been idle for a while.
func (s *storm) busyLeader() int {
	leader, sending := s.leader(), make(chan struct{})
	nth := proxy.Nth(1+s.dice.IntN(20), proxy.Writes)
	rule := s.replicas[leader].Proxy.On(func(r proxy.Request) bool {
		if nth(r) {
			close(sending)
		}
		return false
	}, proxy.Hold())
	defer rule.Remove()
	select {
	case <-sending:
	case <-time.After(300 * time.Millisecond):
	}
	return leader
}

func (s *storm) kill(replica int) {
	s.kills++
	s.replicas[replica].Kill()
	s.start(replica, harness.ControllerOptions{})
}

// aWhile is often longer than the Lease.
func (s *storm) aWhile() time.Duration {
	return time.Duration(s.dice.Int64N(int64(*lease * 5 / 2)))
}

func (s *storm) freeze(replica *harness.Controller) {
	s.freezes++
	replica.Freeze()
	s.editSome()
	time.Sleep(s.aWhile())
	replica.Thaw()
}

func (s *storm) outage() {
	s.outages++
	for _, replica := range s.replicas {
		replica.Proxy.Cut()
	}
	time.Sleep(s.aWhile())
	for _, replica := range s.replicas {
		replica.Proxy.Restore()
	}
}

// runHelm upgrades or rolls back an installed release in the background. Helm may well refuse.
func (s *storm) runHelm() {
	r, helm := s.releases[s.dice.IntN(len(s.releases))], []func(...string) harness.Command{s.Helm3, s.Helm4}[s.dice.IntN(2)]
	args := []string{"upgrade", r.name, s.ChartURL(chartName, chartVersion), "--set=tag=by-hand", "--disable-openapi-validation"}
	if rollBack, target := s.dice.IntN(2) == 0, s.lastSuperseded(r); rollBack && target != 0 {
		args = []string{"rollback", r.name, strconv.Itoa(target)}
	}
	if s.world.Objects()["Deployment/"+r.name] == nil {
		return
	}
	if _, busy := s.helmBusy.LoadOrStore(r, true); busy {
		return
	}
	command := helm(append(args, fmt.Sprint("--timeout=", s.Patience/2))...)
	s.helms.Go(func() {
		defer s.helmBusy.Delete(r)
		s.helmRuns.Add(1)
		if _, err := command.Try(); err != nil {
			s.helmRefusals.Add(1)
			s.t.Log(strings.Join(strings.Fields(err.Error()), " "))
		}
	})
}

// lastSuperseded returns the latest revision that was once deployed, or 0. The revision before the head will
// not do for a rollback: an install that was overtaken holds a password that was never in use.
func (s *storm) lastSuperseded(r *release) (number int) {
	for _, revision := range s.History(r.name) {
		if revision.Info.Status == "superseded" {
			number = revision.Version
		}
	}
	return number
}
