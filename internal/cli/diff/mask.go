package diff

import (
	"fmt"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/windvane-dev/windvane/internal/engine"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/redact"
)

// secretKey matches the keys of values that are secret wherever they end up.
var secretKey = regexp.MustCompile(`(?i)(password|passwd|passphrase|token|(api|secret|private|access|license|encryption)[_-]?key|(client|jwt|cookie|webhook)[_-]?secret)$`)

type masker struct{ secrets redact.Set }

func newMasker(preview *engine.Preview) *masker {
	m := &masker{preview.Secrets}
	for _, values := range preview.Values {
		visit(values, "", func(key string, leaf any) any {
			if secretKey.MatchString(key) {
				m.secrets.AddValues(leaf)
			}
			return leaf
		})
	}
	return m
}

// dropCopies takes out kubectl's copy of an object, which holds a Secret's data too.
func dropCopies(body map[string]any) {
	unstructured.RemoveNestedField(body, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
}

// mask hides the secrets in two versions of an object, either of which may be
// nil. One that only one version has is marked, so that the change still shows.
func (m *masker) mask(ref kube.Ref, before, after map[string]any) {
	type place struct{ key, text string }
	var places [2]map[place]bool
	var texts []string
	bodies := [2]map[string]any{before, after}
	for side, body := range bodies {
		places[side] = map[place]bool{}
		visit(body, "", func(key string, leaf any) any {
			text := fmt.Sprint(leaf)
			places[side][place{key, text}], texts = true, append(texts, text)
			return leaf
		})
	}
	masked := map[string]string{}
	m.maskEach(texts, masked)
	for side, body := range bodies {
		for field, value := range body {
			isData := ref.Is(kube.Secret) && (field == "data" || field == "stringData")
			body[field] = visit(value, field, func(key string, leaf any) any {
				text := fmt.Sprint(leaf)
				shown, secret := masked[text]
				if isData {
					shown = redact.Mask
				} else if !secret {
					return leaf
				}
				if before != nil && !places[1-side][place{key, text}] {
					return markLastMask(shown, [2]string{" (before)", " (after)"}[side])
				}
				return shown
			})
		}
	}
}

func markLastMask(text, mark string) string {
	end := strings.LastIndex(text, redact.Mask) + len(redact.Mask)
	return text[:end] + mark + text[end:]
}

// maskEach notes the texts that masking changes. Each call of Apply costs as
// much as there are secrets, so whole runs of clean texts are ruled out at once.
func (m *masker) maskEach(texts []string, masked map[string]string) {
	whole := strings.Join(texts, "\n")
	switch shown := m.secrets.Apply(whole); {
	case shown == whole:
	case len(texts) == 1:
		masked[whole] = shown
	default:
		m.maskEach(texts[:len(texts)/2], masked)
		m.maskEach(texts[len(texts)/2:], masked)
	}
}

// visit replaces each scalar in decoded JSON, in place. key is the nearest above it.
func visit(value any, key string, replace func(key string, leaf any) any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			value[key] = visit(child, key, replace)
		}
	case []any:
		for i, child := range value {
			value[i] = visit(child, key, replace)
		}
	case nil, bool:
	default:
		return replace(key, value)
	}
	return value
}
