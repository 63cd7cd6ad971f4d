package v1alpha1

import (
	"errors"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

// The sample is never edited: a new version of the API adds its own.
func TestAStoredReleaseOpensWhole(t *testing.T) {
	stored, err := os.ReadFile("testdata/release-v1alpha1.yaml")
	var release Release
	if err := errors.Join(err, yaml.UnmarshalStrict(stored, &release)); err != nil {
		t.Fatal(err)
	}
	written, err := yaml.Marshal(release.DeepCopy())
	var want, got any
	if err := errors.Join(err, yaml.Unmarshal(stored, &want), yaml.Unmarshal(written, &got)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
