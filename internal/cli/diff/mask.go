package diff

import (
	"encoding/json"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/windvane-dev/windvane/internal/engine/plan"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/redact"
)

type masker struct{ secrets redact.Set }

func newMasker(preview *plan.Diff) *masker {
	m := &masker{*preview.Secrets}
	for _, values := range preview.Values {
		visit(values, "", func(key string, leaf any) any {
			if redact.IsSecretKey(key) {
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
	bodies := [2]map[string]any{before, after}
	var texts []string
	for _, body := range bodies {
		visit(body, "", func(_ string, leaf any) any {
			texts = append(texts, fmt.Sprint(leaf))
			return leaf
		})
	}
	masked := map[string]string{}
	for i, shown := range m.secrets.ApplyAll(texts) {
		if shown != texts[i] {
			masked[texts[i]] = shown
		}
	}
	var hidden [2][]*hiddenText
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
				h := hide(key, text, shown)
				hidden[side] = append(hidden[side], h)
				return h
			})
		}
	}
	if before != nil {
		markChanges(hidden[0], hidden[1], " (before)")
		markChanges(hidden[1], hidden[0], " (after)")
	}
}

// hiddenText takes the place of a text that holds a secret, and encodes as its masked lines.
type hiddenText struct {
	shown []string
	// lines are those that masking has changed.
	lines []hiddenLine
}

type hiddenLine struct {
	key, text string
	// nth counts the hidden lines of one text.
	nth int
}

func hide(key, text, shown string) *hiddenText {
	h, visible := &hiddenText{shown: strings.Split(shown, "\n")}, map[string]bool{}
	for _, line := range h.shown {
		visible[line] = !strings.Contains(line, redact.Mask)
	}
	for line := range strings.SplitSeq(text, "\n") {
		if !visible[line] {
			h.lines = append(h.lines, hiddenLine{key, line, len(h.lines)})
		}
	}
	return h
}

func (h *hiddenText) MarshalJSON() ([]byte, error) { return json.Marshal(strings.Join(h.shown, "\n")) }

// markChanges marks the masks of the lines that the other version lacks.
func markChanges(texts, others []*hiddenText, mark string) {
	unchanged := map[hiddenLine]bool{}
	for _, other := range others {
		for _, line := range other.lines {
			unchanged[line] = true
		}
	}
	for _, h := range texts {
		var masks []int
		for i, line := range h.shown {
			if strings.Contains(line, redact.Mask) {
				masks = append(masks, i)
			}
		}
		marked := map[int]bool{}
		for _, line := range h.lines {
			at := masks[len(masks)-1] // where one mask stands for several lines, which one is not known
			if len(masks) == len(h.lines) {
				at = masks[line.nth]
			}
			if !unchanged[line] && !marked[at] {
				h.shown[at], marked[at] = markLastMask(h.shown[at], mark), true
			}
		}
	}
}

func markLastMask(text, mark string) string {
	end := strings.LastIndex(text, redact.Mask) + len(redact.Mask)
	return text[:end] + mark + text[end:]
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
