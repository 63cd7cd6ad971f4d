package record

import (
	"encoding/json"

	"github.com/windvane-dev/windvane/internal/kube"
)

// The causes that can also be found by comparing two records. A version follows CauseChart.
const (
	CauseChart  = "chart "
	CauseValues = "values"
)

// Origin says what led to a revision, and who.
type Origin struct {
	// Causes are short phrases, such as "chart 1.2.0".
	Causes []string `json:"causes,omitempty"`
	// By is the person, CI job or program that asked for it, if that is known.
	By string `json:"by,omitempty"`
	// Plan is the digest of the plan, if that had to be admitted.
	Plan string `json:"plan,omitempty"`
	// ApprovedBy is set if it was approved, and Emergency if that also let it start outside its windows.
	ApprovedBy string `json:"approvedBy,omitempty"`
	Emergency  bool   `json:"emergency,omitempty"`
	// Restores is the revision that a person asked to go back to.
	Restores int `json:"restores,omitempty"`
	// Retries counts how often it has been taken up again after a failure.
	Retries int `json:"retries,omitempty"`
	// Sources holds a digest of each source of values, by name, so that the next revision can tell which has changed.
	Sources map[string]string `json:"sources,omitempty"`
}

// Remains is what a record keeps of its journal once it is superseded: enough to tell its history, to mask it and to go back to it.
type Remains struct {
	Origin      Origin     `json:"origin,omitzero"`
	Seal        string     `json:"seal,omitempty"`
	Sensitive   bool       `json:"sensitive,omitempty"`
	SecretsRead []kube.Ref `json:"secretsRead,omitempty"`
}

// Remains returns those of the revision's journal, or of the one that it had. They are empty if another tool wrote the record last.
func (r *Revision) Remains() Remains {
	var remains Remains
	if j := r.Journal; j != nil {
		remains = Remains{j.Origin, j.Seal, j.Sensitive, j.SecretsRead}
	} else if r.Live != nil && json.Unmarshal([]byte(r.Live.Record.Remains), &remains) != nil {
		return Remains{}
	}
	return remains
}

// DropJournal leaves only the journal's remains, for the next Save to write.
func (r *Revision) DropJournal() {
	if r.Journal != nil {
		remains := r.Remains()
		remains.Origin.Sources = nil
		r.Journal, r.unsavedRemains = nil, &remains
	}
}
