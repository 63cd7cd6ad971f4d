package harness

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Revision is a Helm record, decoded with none of the product's code.
type Revision struct {
	Version int `json:"version"`
	Info    struct {
		Status      string `json:"status"`
		Description string `json:"description"`
		Notes       string `json:"notes"`
	} `json:"info"`
	Chart struct {
		Metadata struct {
			Name    string `json:"name"`
			Version string `json:"version"`
		} `json:"metadata"`
	} `json:"chart"`
	Values   map[string]any `json:"config"`
	Manifest string         `json:"manifest"`
	Hooks    []struct {
		Kind    string `json:"kind"`
		Name    string `json:"name"`
		LastRun struct {
			Phase string `json:"phase"`
		} `json:"last_run"`
	} `json:"hooks"`

	// Secret holds the record.
	Secret corev1.Secret `json:"-"`
}

// History returns a release's records, oldest first. Each must be readable, with one status in label and payload.
func (s *Scenario) History(release string) []Revision {
	s.t.Helper()
	var secrets corev1.SecretList
	s.Must(s.Client.List(s.t.Context(), &secrets, client.InNamespace(s.Namespace), client.MatchingLabels{"owner": "helm", "name": release}))
	history := make([]Revision, len(secrets.Items))
	for i, secret := range secrets.Items {
		history[i].Secret = secret
		if err := history[i].decode(); err != nil {
			s.t.Fatalf("reading the record %s: %v", secret.Name, err)
		}
	}
	slices.SortFunc(history, func(a, b Revision) int { return cmp.Compare(a.Version, b.Version) })
	return history
}

func (r *Revision) decode() error {
	payload, err := unpack(&r.Secret)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(payload, r); err != nil {
		return err
	}
	if label := r.Secret.Labels["status"]; label != r.Info.Status {
		return fmt.Errorf("its label says %s and its payload %s", label, r.Info.Status)
	}
	return nil
}

// EditRecord replaces text in a release's newest record, as anyone could who may write Secrets.
func (s *Scenario) EditRecord(release, old, replacement string) {
	s.t.Helper()
	history := s.History(release)
	secret := &history[len(history)-1].Secret
	payload := s.Payload(secret)
	if !bytes.Contains(payload, []byte(old)) {
		s.t.Fatalf("the record %s does not hold %q", secret.Name, old)
	}
	s.SetPayload(secret, bytes.ReplaceAll(payload, []byte(old), []byte(replacement)))
	s.Must(s.Client.Update(s.t.Context(), secret))
}

// Payload returns the JSON in a record's Secret.
func (s *Scenario) Payload(secret *corev1.Secret) []byte {
	s.t.Helper()
	payload, err := unpack(secret)
	s.Must(err)
	return payload
}

func unpack(secret *corev1.Secret) ([]byte, error) {
	reader, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(secret.Data["release"])))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(reader)
}

// SetPayload packs JSON into a record's Secret as Helm does. It does not save the Secret.
func (s *Scenario) SetPayload(secret *corev1.Secret, payload []byte) {
	s.t.Helper()
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := writer.Write(payload)
	s.Must(errors.Join(err, writer.Close()))
	secret.Data = map[string][]byte{"release": base64.StdEncoding.AppendEncode(nil, packed.Bytes())}
}

// Fields are all that a record holds, to make other histories from.
type Fields map[string]any

// Corrupt is a status for ForgeRecord that gives a deployed record which is cut short.
const Corrupt = "corrupt"

// RecordName returns the name of a revision's Secret.
func RecordName(release string, number int) string {
	return fmt.Sprintf("sh.helm.release.v1.%s.v%d", release, number)
}

// Fields returns those of a release's oldest record.
func (s *Scenario) Fields(release string) (fields Fields) {
	s.t.Helper()
	s.Must(json.Unmarshal(s.Payload(&s.History(release)[0].Secret), &fields))
	return fields
}

// ForgeRecord returns the Secret, not yet saved, of a revision that Helm began a week ago.
func (s *Scenario) ForgeRecord(from Fields, release string, number int, status string) *corev1.Secret {
	s.t.Helper()
	label, lastWeek := strings.Replace(status, Corrupt, "deployed", 1), time.Now().AddDate(0, 0, -7)
	fields := Fields{}
	maps.Copy(fields, from)
	fields["name"], fields["version"] = release, number
	fields["info"] = Fields{"status": label, "first_deployed": lastWeek, "last_deployed": lastWeek}
	payload, err := json.Marshal(fields)
	s.Must(err)
	secret := &corev1.Secret{Type: "helm.sh/release.v1", ObjectMeta: metav1.ObjectMeta{
		Namespace: s.Namespace, Name: RecordName(release, number),
		Labels: map[string]string{
			"owner": "helm", "name": release, "version": strconv.Itoa(number), "status": label,
			"modifiedAt": strconv.FormatInt(time.Now().Unix(), 10), // which is no sign of life
		},
	}}
	s.SetPayload(secret, payload)
	if text := secret.Data["release"]; status == Corrupt {
		secret.Data["release"] = text[:len(text)/8*4] // half, and still base64
	}
	return secret
}

// CheckHistory returns an error unless the release's records have these statuses, oldest first.
func (s *Scenario) CheckHistory(release string, statuses ...string) error {
	s.t.Helper()
	var got, described []string
	for _, r := range s.History(release) {
		got = append(got, r.Info.Status)
		described = append(described, fmt.Sprintf("v%d %s: %s", r.Version, r.Info.Status, r.Info.Description))
	}
	if !slices.Equal(got, statuses) {
		return fmt.Errorf("the history of %s is %q, want %q", release, described, statuses)
	}
	return nil
}

// WantHistory ends the test unless CheckHistory passes now.
func (s *Scenario) WantHistory(release string, statuses ...string) {
	s.t.Helper()
	s.Must(s.CheckHistory(release, statuses...))
}

// AwaitHistory waits until CheckHistory passes.
func (s *Scenario) AwaitHistory(release string, statuses ...string) {
	s.t.Helper()
	s.Eventually("the history of "+release, func() error { return s.CheckHistory(release, statuses...) })
}
