// Package doctor examines the records of many releases with package
// internal/doctor, and repairs them after saving a copy.
package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/windvane-dev/windvane/internal/bound"
	"github.com/windvane-dev/windvane/internal/cli/subject"
	"github.com/windvane-dev/windvane/internal/doctor"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// looks is how often a release whose records keep changing is examined.
const looks = 3

// Doctor examines releases.
type Doctor struct {
	View *kube.View
	// Policy holds StalePendingAfter, and MaxHistory: how many revisions are too many.
	Policy intent.Policy
}

// Examine diagnoses the releases in scope, where an empty name or namespace stands for all. It writes nothing.
func (d *Doctor) Examine(ctx context.Context, scope kube.Release) (*Report, error) {
	patients, err := d.gather(ctx, scope)
	if err != nil {
		return nil, err
	}
	releases, err := bound.Map(patients, func(p *patient) (*Release, error) { return d.diagnose(ctx, p), ctx.Err() })
	healthy := func(r *Release) bool { return len(r.Findings) == 0 && r.Error == "" }
	return &Report{Examined: len(patients), Releases: slices.DeleteFunc(releases, healthy)}, err
}

// patient is a release and what its records hold.
type patient struct {
	*subject.Subject
	facts map[int]doctor.RecordFacts
}

// gather reads the records by pages, twice: the metadata says which manifests are worth parsing.
func (d *Doctor) gather(ctx context.Context, scope kube.Release) ([]*patient, error) {
	subjects, err := subject.Releases(ctx, d.View.Client, scope)
	if err != nil {
		return nil, err
	}
	type entry struct {
		*patient
		number int
		isBase bool
	}
	patients, entries := make([]*patient, len(subjects)), map[recordVersion]entry{}
	for i, found := range subjects {
		patients[i] = &patient{found, map[int]doctor.RecordFacts{}}
		base := found.History.UpgradeBase()
		for _, r := range found.History {
			entries[recordVersion{string(r.Live.UID), r.Live.ResourceVersion}] = entry{patients[i], r.Number, r == base}
		}
	}
	var mu sync.Mutex
	return patients, d.eachRecord(ctx, scope, func(version recordVersion, data []byte) {
		if e, known := entries[version]; known {
			facts := doctor.ReadFacts(data, e.isBase)
			mu.Lock()
			defer mu.Unlock()
			e.facts[e.number] = facts
		}
	})
}

type recordVersion struct {
	UID             string `json:"uid"`
	ResourceVersion string `json:"resourceVersion"`
}

// eachRecord calls visit from several goroutines.
func (d *Doctor) eachRecord(ctx context.Context, scope kube.Release, visit func(recordVersion, []byte)) error {
	secrets, err := d.View.Resource(ctx, kube.Secret)
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	err = d.View.Each(ctx, secrets, subject.RecordsQuery(scope), func(text []byte) error {
		group.Go(func() error {
			var secret struct {
				Metadata recordVersion            `json:"metadata"`
				Data     struct{ Release []byte } `json:"data"`
			}
			err := json.Unmarshal(text, &secret)
			if err == nil {
				visit(secret.Metadata, secret.Data.Release)
			}
			return err
		})
		return nil
	})
	return errors.Join(err, group.Wait())
}

// diagnose keeps a failure in the report, so that one release does not hide the others.
func (d *Doctor) diagnose(ctx context.Context, p *patient) *Release {
	release := &Release{Name: p.Release.Name, Namespace: p.Release.Namespace, Findings: []Finding{}}
	var err error
	if release.diagnosis, err = d.diagnoseSettled(ctx, p); err != nil {
		release.Error = err.Error()
	} else if release.diagnosis != nil {
		for _, finding := range release.diagnosis.Findings {
			release.Findings = append(release.Findings, Finding{Finding: finding})
		}
	}
	return release
}

// diagnoseSettled reads again a release that has changed meanwhile. It returns nil for one that has gone.
func (d *Doctor) diagnoseSettled(ctx context.Context, p *patient) (*doctor.Diagnosis, error) {
	desired := &intent.Desired{Release: p.Release, Policy: d.Policy}
	for range looks {
		if p.History.Head().Busy() { // its hooks may run in another namespace than that of its records
			if err := subject.Locate(ctx, d.View, desired, p.History); err != nil {
				return nil, err
			}
		}
		if len(p.facts) == len(p.History) {
			diagnosis, err := doctor.Diagnose(ctx, d.View, desired, p.History, p.facts)
			if !errors.Is(err, record.ErrStale) {
				return diagnosis, err
			}
		}
		again, err := d.gather(ctx, p.Release)
		if len(again) == 0 || err != nil {
			return nil, err
		}
		p = again[0]
	}
	return nil, errors.New("its records keep changing")
}

// Fix repairs what can be repaired, each release after its records are in the backup.
func (d *Doctor) Fix(ctx context.Context, report *Report, backup *Backup) error {
	report.fixing = true
	for _, release := range report.Releases {
		var changes record.History
		for _, finding := range release.Findings {
			changes = append(changes, finding.Changes...)
		}
		if len(changes) == 0 {
			continue
		}
		store := record.Store{View: d.View, Release: kube.Release{Namespace: release.Namespace, Name: release.Name}}
		done, err := 0, backup.Save(ctx, store, changes)
		report.Backup = backup.Path()
		if err == nil {
			done, err = release.diagnosis.Repair(ctx)
		}
		for i := range done {
			release.Findings[i].Fixed = release.Findings[i].Fix != ""
		}
		if errors.Is(err, record.ErrStale) {
			err = fmt.Errorf("%w since they were examined: run doctor again", err)
		}
		if err != nil {
			release.Error = err.Error()
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}
