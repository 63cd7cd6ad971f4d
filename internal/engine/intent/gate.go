package intent

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/windvane-dev/windvane/internal/record"
)

// Gate says which plans may start, and when. It never holds back what has begun, a rollback or a repair.
type Gate struct {
	Approval Approval
	// Windows, if there are any, are when a plan may start.
	Windows []Window
	// Approved approves one plan. Emergency does too, and lets it start outside the windows.
	Approved, Emergency Consent
	// Only, if set, is the digest of the one plan that a command may carry out.
	Only string
}

// IsOpen reports whether the gate lets every plan pass at any time.
func (g *Gate) IsOpen() bool { return g.Approval == NeverAsk && len(g.Windows) == 0 && g.Only == "" }

// Approval says which plans need a person's consent. A higher one asks more often.
type Approval uint8

// The kinds of approval.
const (
	NeverAsk Approval = iota
	AskIfRisky
	AlwaysAsk
)

// ParseApproval reads Never, Risky or Always.
func ParseApproval(text string) (Approval, error) {
	approval, known := map[string]Approval{"never": NeverAsk, "risky": AskIfRisky, "always": AlwaysAsk}[strings.ToLower(text)]
	if !known {
		return AlwaysAsk, fmt.Errorf("%.40q is not Never, Risky or Always", text)
	}
	return approval, nil
}

// Consent is a person's yes to the plan with this digest.
type Consent struct{ Digest, By string }

// DigestLength is the number of hexadecimal digits in a plan's digest.
const DigestLength = 20

var (
	digestPattern = fmt.Sprintf("[0-9a-f]{%d}", DigestLength)
	wholeDigest   = regexp.MustCompile("^" + digestPattern + "$")
	namedDigest   = regexp.MustCompile(`(?m)^Plan (` + digestPattern + `) waits`)
)

// CheckDigest refuses text that cannot be a plan's digest.
func CheckDigest(text string) error {
	if !wholeDigest.MatchString(text) {
		return fmt.Errorf("%.70q is not a plan's digest, which is %d of the characters 0-9 and a-f", text, DigestLength)
	}
	return nil
}

// WaitingDigest returns the digest of the plan that a status message says is waiting, or "". Not every kind's status has a field for it.
func WaitingDigest(message string) string {
	if match := namedDigest.FindStringSubmatch(message); match != nil {
		return match[1]
	}
	return ""
}

// PlanSummary is what people decide on. It holds names and counts, and no content.
type PlanSummary struct {
	// Digest covers the inputs, the revision that the plan starts from, and what it does to which objects.
	Digest string `json:"digest"`
	// Summary is a clause, such as "upgrade to shop 1.2.0: 2 to change, 1 hook".
	Summary string   `json:"summary"`
	Risks   []string `json:"risks,omitempty"`
}

// WaitingPlan is a plan that the gate keeps back.
type WaitingPlan struct {
	PlanSummary
	// Opens is when the next window does. It is zero while one is open, or if there are none.
	Opens time.Time
}

// IsAtGate reports whether a reason says that a plan waits for approval or a window.
func IsAtGate(reason string) bool {
	return reason == ReasonAwaitingApproval || reason == ReasonOutsideWindow
}

// RollbackRequest is a person's request to go back to a revision.
type RollbackRequest struct {
	To int
	// From is the highest revision when it was asked. The request is spent once there is a higher one.
	From int
	// AcrossMigrations allows it even if an upgrade hook's Job or Pod has run since To.
	AcrossMigrations bool
	By               string
}

// Refused returns the sentence that a refusal of the request begins with.
func (r RollbackRequest) Refused() string {
	if r.AcrossMigrations {
		return fmt.Sprintf("The rollback from revision %d to %d, across migrations, is refused.", r.From, r.To)
	}
	return fmt.Sprintf("The rollback from revision %d to %d is refused.", r.From, r.To)
}

// IsPending reports whether the request has yet to be served.
func (r RollbackRequest) IsPending(history record.History) bool {
	return r.To > 0 && len(history) > 0 && history.Head().Number == r.From
}

// Hold is the owner's note that its release stays at a rollback. The rollback's journal says so too, but helm test
// wipes that, and a command's rollback knows nothing of the owner's inputs.
type Hold struct {
	// Revision is the rollback, and Restores what it has gone back to.
	Revision, Restores int
	// Inputs is a digest of those that it lasts for. Empty stands for the first that the controller sees.
	Inputs string
	By     string
}
