package controller

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/internal/engine/intent"
)

// The annotations that decide what changes and when, on an owner of any kind.
const (
	// ApprovalAnnotation is Never, Risky or Always. It can only ask for more approval than the spec does.
	ApprovalAnnotation = annotationPrefix + "approval"
	// WindowsAnnotation is a YAML list of WindowSpec, for an object whose spec has none.
	WindowsAnnotation = annotationPrefix + "windows"
	// ReadyForAnnotation is how long the workloads must stay ready before a commit.
	ReadyForAnnotation = annotationPrefix + "ready-for"
	// ApprovedAnnotation approves a plan, as "DIGEST" or "DIGEST by WHO". EmergencyAnnotation also lets it start outside its windows.
	ApprovedAnnotation  = annotationPrefix + "approved"
	EmergencyAnnotation = annotationPrefix + "emergency"

	mostWindows = 32
)

// WindowSpec is a window as people write it.
type WindowSpec struct {
	Schedule string          `json:"schedule"`
	Duration metav1.Duration `json:"duration"`
	TimeZone string          `json:"timeZone,omitempty"`
}

// ParseWindows checks windows. An error begins with the index of the one at fault.
func ParseWindows(specs []WindowSpec) ([]intent.Window, error) {
	if len(specs) > mostWindows {
		return nil, fmt.Errorf("[%d]: the limit is %d windows", mostWindows, mostWindows)
	}
	windows := make([]intent.Window, len(specs))
	for i, spec := range specs {
		var err error
		if windows[i], err = intent.NewWindow(spec.Schedule, spec.Duration.Duration, spec.TimeZone); err != nil {
			return nil, fmt.Errorf("[%d]: %w", i, err)
		}
	}
	return windows, nil
}

// mostListText bounds an annotation that holds a list.
const mostListText = 16 << 10

func parseList[T any](text string) (list []T, err error) {
	if len(text) > mostListText {
		return nil, fmt.Errorf("it is longer than the limit of %d KiB", mostListText>>10)
	}
	return list, yaml.UnmarshalStrict([]byte(text), &list)
}

// restriction parses an annotation that holds changes back. Ignoring a malformed one would let them through, so it is an error.
func restriction[T any](annotations map[string]string, key string, parse func(string) (T, error), use func(T)) error {
	text, present := annotations[key]
	if !present {
		return nil
	}
	value, err := parse(strings.TrimSpace(text))
	if err != nil {
		return fmt.Errorf("the annotation %s: %.400s", key, err.Error())
	}
	use(value)
	return nil
}

// ReadGate lays the annotations for approval, windows, soak and rollbacks over the front end's choices.
func (p *Pass) ReadGate() error {
	desired, gate, annotations := &p.Desired, &p.Desired.Gate, p.Object.GetAnnotations()
	gate.Approved, gate.Emergency = p.consent(ApprovedAnnotation), p.consent(EmergencyAnnotation)
	p.readRollback()
	return cmp.Or(
		restriction(annotations, ApprovalAnnotation, intent.ParseApproval, func(approval intent.Approval) { gate.Approval = max(gate.Approval, approval) }),
		restriction(annotations, ReadyForAnnotation, parseReadyFor, func(soak time.Duration) { desired.ReadyFor = max(desired.ReadyFor, soak) }),
		restriction(annotations, WindowsAnnotation, parseWindows, func(windows []intent.Window) {
			if len(gate.Windows) == 0 {
				gate.Windows = windows
			}
		}),
		restriction(annotations, DependsOnAnnotation, parseDependencies, func([]Dependency) {}), // the loop has read them already
	)
}

func parseWindows(text string) ([]intent.Window, error) {
	specs, err := parseList[WindowSpec](text)
	if err != nil {
		return nil, err
	}
	return ParseWindows(specs)
}

func parseReadyFor(text string) (time.Duration, error) {
	soak, err := time.ParseDuration(text)
	if soak < 0 {
		err = errors.New("it must not be negative")
	}
	return soak, err
}

// SignedBy adds to an annotation's value who has set it.
func SignedBy(value, who string) string {
	if who == "" {
		return value
	}
	return value + " by " + strings.Join(strings.Fields(fmt.Sprintf("%.300s", who)), " ")
}

func cutSignature(text string) (value, who string) {
	value, who, _ = strings.Cut(strings.Join(strings.Fields(text), " "), " by ")
	return value, fmt.Sprintf("%.300s", who)
}

func (p *Pass) consent(key string) intent.Consent {
	consent, ok := Annotation(p, key, func(text string) (intent.Consent, error) {
		digest, who := cutSignature(text)
		return intent.Consent{Digest: digest, By: who}, intent.CheckDigest(digest)
	})
	if ok {
		consent.By = cmp.Or(consent.By, writerOf(p.Object, key), "an annotation")
	}
	return consent
}
