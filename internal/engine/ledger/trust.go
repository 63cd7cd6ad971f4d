package ledger

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/record"
)

// Whoever may write Secrets in a namespace can forge a record there. Where Windvane acts with wider rights than
// that, it applies only from records whose seal, a digest of the manifest and hooks, it has reason to trust.

// Trust notes that records with this seal are provably Windvane's.
func (l *Ledger) Trust(seal string) {
	if l.trusted == nil {
		l.trusted = map[string]bool{}
	}
	l.trusted[seal] = true
}

// TrustOnly forgets all seals but these.
func (l *Ledger) TrustOnly(seals []string) {
	l.trusted = nil
	for _, seal := range seals {
		l.Trust(seal)
	}
}

// Trusts reports whether a record's content may be applied as it is.
func (l *Ledger) Trusts(content *record.Content) bool {
	return !l.Desired.VerifyRecords || l.trusted[content.Seal()]
}

// TrustInherited trusts another controller's deployed record, while the owner's status still holds its proof.
func (l *Ledger) TrustInherited(ctx context.Context) error {
	last, isUntouched := l.Seen.History.LastDeployed(), l.Desired.Adopt.IsUntouched
	if !l.Desired.VerifyRecords || isUntouched == nil || last == nil || last.Journal != nil {
		return nil
	}
	content, err := l.Content(ctx, last)
	if err == nil && isUntouched(l.Cached(last).Payload) {
		l.Trust(content.Seal())
	} else if !IsUnusable(err) {
		return err
	}
	return nil
}

// Memo returns what the owner's status should hold.
func (l *Ledger) Memo(history record.History) intent.Memo {
	memo := l.Desired.Memo
	head := history.Head()
	if head == nil {
		head = l.Working // an uninstall that has outlived its records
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
	if l.Desired.VerifyRecords {
		memo.Seals = nil
		for _, revision := range history {
			if (revision == head || revision.Deployed()) && revision.Journal != nil && l.trusted[revision.Journal.Seal] {
				memo.Seals = append(memo.Seals, revision.Journal.Seal)
			}
		}
		memo.Seals = slices.Concat(memo.Seals, l.inheritedSeals(history), l.pastSeals(history))
	}
	return memo
}

// inheritedSeals returns the trusted seals that no record names. One is the deployed record's, if another tool wrote that.
func (l *Ledger) inheritedSeals(history record.History) []string {
	if last := history.LastDeployed(); last == nil || last.Journal != nil {
		return nil
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(l.trusted)), func(seal string) bool {
		return strings.Contains(seal, pastMark) || history.Last(func(r *record.Revision) bool { return r.Remains().Seal == seal }) != nil
	})
}

const (
	// pastMark joins a revision's number to its seal. Such a seal allows only a rollback to that revision
	// which a person has asked for, so that old content cannot be passed off as the head's.
	pastMark = ":"
	// mostPastSeals bounds the owner's status, where the history has no limit.
	mostPastSeals = 20
)

func pastSeal(number int, seal string) string { return strconv.Itoa(number) + pastMark + seal }

// TrustRemembered trusts the seals in the owner's status. That of an earlier revision counts for as long as
// a person asks to go back to it, which is until the status holds the seal of the rollback itself.
func (l *Ledger) TrustRemembered() {
	for _, seal := range l.Desired.Memo.Seals {
		l.Trust(seal)
		if asked, ok := strings.CutPrefix(seal, pastSeal(l.Desired.Rollback.To, "")); ok {
			l.Trust(asked)
		}
	}
}

// pastSeals returns those of the trusted revisions before the head.
func (l *Ledger) pastSeals(history record.History) (seals []string) {
	for _, revision := range history[max(len(history)-1-mostPastSeals, 0):max(len(history)-1, 0)] {
		seal := revision.Remains().Seal
		if past := pastSeal(revision.Number, seal); l.trusted[seal] || l.trusted[past] {
			seals = append(seals, past)
		}
	}
	return seals
}
