package ownkind

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
)

const savedField = "windvane"

// saved is status.windvane: what must outlast the process and cannot be
// trusted to the records. A strict schema drops it, so all works without it too.
type saved struct {
	// Release is "namespace/name".
	Release   string   `json:"release,omitempty"`
	Inventory []string `json:"inventory,omitempty"`
	Kept      []string `json:"kept,omitempty"`
	Seals     []string `json:"seals,omitempty"`
	// HandedOver and KeptReasons are only for people to read.
	HandedOver  []string `json:"handedOver,omitempty"`
	KeptReasons []string `json:"keptReasons,omitempty"`
	// DeployedVersion is that of the chart, for objects that depend on this one.
	DeployedVersion string `json:"deployedVersion,omitempty"`
	// Plan is the one that waits.
	Plan *intent.PlanSummary `json:"plan,omitempty"`
	// Inherited is the release that an original operator ran for the object.
	Inherited string `json:"inherited,omitempty"`
	// LastHandledRetry is the last request to retry that the status accounts for. It is there even when empty, to show that it is kept.
	LastHandledRetry string `json:"lastHandledRetry"`
	// Failures counts those of an uninstall.
	Failures int `json:"failures,omitempty"`
	// Noted is the record whose notes the Deployed condition shows.
	Noted types.UID `json:"noted,omitempty"`
	// Completed is the record that the After callback has succeeded for.
	Completed types.UID `json:"completed,omitempty"`
}

func statusOf(object *unstructured.Unstructured) map[string]any {
	status, _ := object.Object["status"].(map[string]any)
	return status
}

// savedIn takes a damaged field as a dropped one.
func savedIn(status map[string]any) *saved {
	s := &saved{}
	fields, _ := status[savedField].(map[string]any)
	if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, s) != nil {
		return &saved{}
	}
	return s
}

func (s *saved) memo() intent.Memo {
	return intent.Memo{Inventory: kube.RefsFromText(s.Inventory), Kept: kube.RefsFromText(s.Kept), Seals: s.Seals, Attempts: s.Failures}
}

func (s *saved) setMemo(desired *intent.Desired, memo intent.Memo) {
	s.Inventory, s.Kept, s.Seals = kube.RefsToText(memo.Inventory), kube.RefsToText(memo.Kept), memo.Seals
	if s.Release == "" && len(memo.Inventory) > 0 {
		s.Release = desired.Release.Namespace + "/" + desired.Release.Name
	}
	s.Failures, s.LastHandledRetry = 0, desired.Retry
	if desired.Deletion != nil {
		s.Failures = memo.Attempts
	}
}

// keepRelease holds an object to the release that it has: under another name it would leave that one behind.
func (s *saved) keepRelease(wanted *kube.Release) error {
	namespace, name, known := strings.Cut(s.Release, "/")
	installed := kube.Release{Namespace: namespace, Name: name}
	if !known || installed == *wanted {
		return nil
	}
	err := fmt.Errorf("the release is installed as %s, and cannot move to %s: undo that change, or delete the object", installed, *wanted)
	*wanted = installed
	return err
}
