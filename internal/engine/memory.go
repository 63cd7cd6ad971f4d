package engine

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/health"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// memory is what a Driver keeps between steps. Losing any of it costs requests, never correctness.
type memory struct {
	// request is what was last asked, and when its inputs were first seen.
	request     request
	inputsSince time.Time
	// sparedSince is when KeepData was chosen, if that was during the deletion.
	sparedSince time.Time

	// working is the head revision with progress that has not been worth a write yet.
	working *record.Revision
	// head holds what is known of the head revision alone.
	head headMemory
	// plans holds the records that have been read or made, by UID.
	plans map[types.UID]*plan

	// nextNumber, if set, is the lowest revision number that is free.
	nextNumber int

	// obstructed is the reason of the obstacle that the release waits behind, and since when.
	obstructed      string
	obstructedSince time.Time
	question        apiQuestion
	// olderChart is what was last said of a range that has fallen back.
	olderChart string

	refusal refusal
	trouble trouble
	secrets secrets
	// vouched holds the seals of the records that are provably Windvane's.
	vouched map[string]bool
	checker health.Checker
}

// request holds all that, when changed, is worth trying again for at once.
type request struct {
	inputs       record.Inputs
	generation   int64
	retry, force string
	deleting     bool
	cancelled    bool
	// choices are how a deletion is to end, which annotations can change.
	orphan, keepData, skipHooks, limited bool
}

// headMemory is forgotten when another revision becomes the head.
type headMemory struct {
	uid   types.UID
	since time.Time
	// joined says that this process began the operation, or has said that it resumes it.
	joined bool
	// created says that this process made the record, and so knows of all that has been applied from it.
	created bool
	// unusable says that the record is corrupt, or not provably Windvane's.
	unusable bool
	// unusableTarget is such a record that was to be rolled back to.
	unusableTarget types.UID
	// untrimmable says that deleting a surplus record has been refused.
	untrimmable bool
	// saidUnheld says that the release has been told of a hook that cannot be held back.
	saidUnheld bool
	// withoutTTL holds the Jobs that the cluster has refused their TTL.
	withoutTTL map[types.UID]bool
	// compared is the inputs that the record has been compared with, and differs what came of it.
	compared record.Inputs
	differs  bool
	lookups  lookups
	// comparedAPIs is the digest of the APIs that it was compared under.
	comparedAPIs string

	applied apply.Applied
	// entries are those that the manifest gives, if it had to be read for them.
	entries apply.Applied
	// furthest is the index of the furthest phase of this attempt, and phaseSince when it was reached.
	furthest   int
	phaseSince time.Time
	// unsavedSince is when the journal first ran ahead of the record.
	unsavedSince time.Time
	// unhealthy is how far a deployed release has come back since it was last healthy.
	unhealthy record.Rollout
	drift     map[kube.ID]*driftMemory
	// gone and last are an uninstall's: what it has seen go, and what must go last.
	gone map[kube.ID]bool
	last []kube.Ref
}

// beginAttempt notes that this process sets an operation going.
func (h *headMemory) beginAttempt() { h.joined, h.furthest, h.phaseSince = true, 0, time.Now() }

func (m *memory) begin(desired *Desired, inputs record.Inputs) {
	next := request{inputs: inputs, generation: desired.Holder.Generation, retry: desired.Retry, force: desired.Force, cancelled: desired.Cancelled}
	if deletion := desired.Deletion; deletion != nil {
		next.deleting, next.orphan, next.limited = true, deletion.Orphan, deletion.Retries != nil || deletion.GiveUpAfter > 0
		next.keepData, next.skipHooks = desired.KeepData, desired.OperationFor(record.Uninstall).SkipHooks
		if next.keepData && m.request.deleting && !m.request.keepData {
			m.sparedSince = time.Now()
		}
	}
	if next.inputs != m.request.inputs {
		m.inputsSince = time.Now()
	}
	if next.generation != m.request.generation && len(desired.PostRenderers) > 0 {
		m.head.compared = record.Inputs{} // an author's code may read more of the object than the values hold
	}
	if next != m.request {
		m.request, m.refusal, m.trouble, m.obstructed = next, refusal{}, trouble{}, ""
		m.head.drift = nil // the rules for it may have changed
	}
	m.secrets.learn(inputs.Config, desired.Secrets)
	for _, seal := range desired.Memo.Seals {
		m.vouch(seal)
	}
}

// end lets go of what the release will not need soon.
func (m *memory) end(out *Outcome) {
	if out.State != Working {
		m.plans = nil
	}
	if out.State == Ready {
		m.secrets, m.head.applied = secrets{}, nil
		m.vouched = nil
		for _, seal := range out.Memo.Seals {
			m.vouch(seal)
		}
	}
	if !m.trouble.until.IsZero() {
		m.trouble.outcome = *out
		m.trouble.outcome.Events, m.trouble.outcome.Phases = nil, nil
		m.trouble.outcome.HeadPayload, m.trouble.outcome.HeadContent = nil, nil
	}
}

func (m *memory) vouch(seal string) {
	if m.vouched == nil {
		m.vouched = map[string]bool{}
	}
	m.vouched[seal] = true
}

// follow puts the working copy in the head's place while the record is unchanged.
func (m *memory) follow(history record.History) {
	head := history.Head()
	if head == nil {
		if m.head.uid != "" {
			m.head, m.working = headMemory{}, nil
		}
		return
	}
	if head.Live.UID != m.head.uid {
		m.head = headMemory{uid: head.Live.UID, since: time.Now()}
	}
	if w := m.working; w != nil && w.Live != nil && w.Live.UID == head.Live.UID && w.Live.ResourceVersion == head.Live.ResourceVersion {
		history[len(history)-1] = w
	} else {
		m.working, m.head.unsavedSince = head, time.Time{}
	}
}

func (m *memory) dropWorkingCopy() {
	if m.working != nil && m.working.Live != nil {
		m.working = nil
	}
}

// memo returns what the owner's status should hold.
func (s *step) memo(history record.History) Memo {
	memo := s.desired.Memo
	head := history.Head()
	if head == nil {
		head = s.working // an uninstall that has outlived its records
	}
	if head == nil || head.Journal == nil {
		return memo
	}
	memo.Attempts = head.Journal.Attempts
	if head.Deployed() {
		memo.Attempts = 0
	}
	if head.HasInventory() {
		memo.Inventory = append(record.Refs(head.Journal.Inventory), head.Journal.Leftover...)
		memo.Kept = head.Journal.Kept
	}
	if s.desired.Distrust {
		memo.Seals = nil
		for _, revision := range history {
			if (revision == head || revision.Deployed()) && revision.Journal != nil && s.vouched[revision.Journal.Seal] {
				memo.Seals = append(memo.Seals, revision.Journal.Seal)
			}
		}
		memo.Seals = append(memo.Seals, s.inheritedSeals(history)...)
	}
	return memo
}

// inheritedSeals returns the seals that no journal names, while the deployed record has no journal to name its own.
func (s *step) inheritedSeals(history record.History) []string {
	if last := history.LastDeployed(); last == nil || last.Journal != nil {
		return nil
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.vouched)), func(seal string) bool {
		return history.Last(func(r *record.Revision) bool { return r.Journal != nil && r.Journal.Seal == seal }) != nil
	})
}
