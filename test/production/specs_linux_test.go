package production

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"

	"github.com/windvane-dev/windvane/test/harness"
)

type fields = map[string]any

// specMaker builds one spec that the CRD admits, and that is made to be costly.
type specMaker struct {
	*rand.Rand
	tenant *scenario
	name   string
	// full allows sizes that keep the API server itself busy, and renders that run to their limit.
	full bool
	spec fields
}

// upTo is as often near its limit as far below it: an input just within a bound costs the most.
func (m *specMaker) upTo(most int) int {
	if !m.full {
		return max(most/20, 1) + m.IntN(max(most/20, 1))
	}
	return max(int(float64(most)*math.Pow(m.Float64(), 2)), 1)
}

func (m *specMaker) oneOf(texts ...string) string { return texts[m.IntN(len(texts))] }

func (m *specMaker) valuesText() string {
	var text strings.Builder
	switch m.IntN(4) {
	case 0:
		for i := range m.upTo(40_000) {
			fmt.Fprintf(&text, "---\nm: {k%d: 1}\n", i)
		}
	case 1:
		fmt.Fprintf(&text, "a: [%s]", strings.Repeat(m.oneOf("1,", "{a},", "[[]],"), m.upTo(200_000)))
	case 2:
		fmt.Fprintf(&text, "a: &a [%s]\nb: [%s]", strings.Repeat("1,", m.upTo(20_000)), strings.Repeat("*a,", m.upTo(200)))
	default:
		levels := m.upTo(5000)
		fmt.Fprint(&text, strings.Repeat("{a: ", levels), strings.Repeat("}", levels))
	}
	return text.String() + "\n# " + m.name
}

// source returns a valuesFrom entry for a new Secret.
func (m *specMaker) source(text, targetPath string) fields {
	m.tenant.secret(m.name, "values.yaml", text)
	return fields{"kind": "Secret", "name": m.name, "targetPath": targetPath}
}

func times[T any](n int, item func(i int) T) []T {
	items := make([]T, n)
	for i := range items {
		items[i] = item(i)
	}
	return items
}

func (m *specMaker) judgeBy(expressions ...string) {
	m.spec["values"] = fields{"message": strings.Repeat("a", 70_000)}
	m.spec["healthRules"] = times(len(expressions), func(i int) fields { return fields{"apiVersion": "v1", "kind": "ConfigMap", "current": expressions[i]} })
}

type specKind struct {
	name string
	make func(*specMaker)
}

var specKinds = []specKind{
	{"number", func(m *specMaker) { m.spec["maxHistory"] = math.MaxInt32 + m.Int64N(1<<50) }},
	{"deep", func(m *specMaker) {
		m.spec["values"] = fields{"a": json.RawMessage(harness.DeepestValue(3 + m.IntN(2)))}
	}},
	{"wide", func(m *specMaker) {
		m.spec["values"] = fields{"a": json.RawMessage("[" + strings.Repeat(m.oneOf("1,", `{"a":1},`), m.upTo(120_000)) + "1]")}
	}},
	{"text", func(m *specMaker) { m.spec["values"] = m.valuesText() }},
	{"files", func(m *specMaker) {
		source := m.source(m.valuesText(), "")
		m.spec["valuesFrom"] = times(1+m.IntN(64), func(int) fields { return source })
	}},
	{"paths", func(m *specMaker) {
		m.source("x", "")
		step := m.oneOf(".a[65535]", "[65535]", ".a[60]")
		m.spec["valuesFrom"] = times(64, func(i int) fields {
			return fields{"kind": "Secret", "name": m.name, "targetPath": fmt.Sprint("k", i, strings.Repeat(step, 25))}
		})
	}},
	{"replace", func(m *specMaker) { m.judgeBy("data.message.replace('a', data.message) != ''") }},
	{"rule", func(m *specMaker) {
		m.judgeBy(m.oneOf(
			"data.message.split('').all(a, data.message.split('').all(b, a == b))",
			"data.message.split('').join(data.message) != ''",
			"data.message.matches('"+strings.Repeat("a{999}", m.upTo(500))+"b')",
			"[data.message]"+strings.Repeat(m.oneOf(".map(x, x + x)", ".map(x, [x, x])"), 60)+".all(x, x == x)",
		))
	}},
	{"rules", func(m *specMaker) {
		term := m.oneOf("((((((((((a))))))))))+", "a?b:", "[{a:[b]}]||", "a.b.c(d)<")
		m.judgeBy(times(m.upTo(64), func(i int) string { return fmt.Sprint(strings.Repeat(term, m.upTo(170)), i) })...)
	}},
	{"ignore", func(m *specMaker) {
		term := m.oneOf(".{0,999}", `(?i:[\x{42}-\x{1e942}])`, `\pL*`, "(a*)*")
		m.spec["drift"] = fields{"ignore": times(m.upTo(600), func(i int) fields {
			return fields{"paths": []string{"/data/message"}, "target": fields{"name": fmt.Sprint(strings.Repeat(term, m.upTo(60)), i)}}
		})}
	}},
	{"pointers", func(m *specMaker) {
		m.spec["drift"] = fields{"ignore": []fields{{"paths": times(m.upTo(60_000), func(int) string { return "/data" })}}}
	}},
	{"patches", func(m *specMaker) {
		copies := "- {op: add, path: /a, value: [1]}\n" + strings.Repeat("- {op: copy, from: /a, path: /a/-}\n", m.upTo(40))
		m.spec["patches"] = times(m.upTo(200), func(int) fields { return fields{"patch": copies, "target": fields{"kind": "ConfigMap"}} })
	}},
	{"spin", func(m *specMaker) {
		m.spec["values"] = fields{"spin": m.upTo(100_000_000)}
		if m.full && m.IntN(4) == 0 {
			m.spec["values"] = fields{"spin": 1e15}
		}
	}},
	{"order", func(m *specMaker) {
		m.spec["dependsOn"] = times(64, func(i int) fields { return fields{"name": m.oneOf(m.name, fmt.Sprint("absent-", i))} })
	}},
	{"mute", func(m *specMaker) {
		m.spec["kubeConfig"], m.spec["deletion"] = fields{"secretRef": fields{"name": "mute"}}, fields{"giveUpAfter": "1s"}
	}},
	{"kubeconfig", func(m *specMaker) {
		m.source(m.valuesText(), "")
		m.spec["kubeConfig"], m.spec["deletion"] = fields{"secretRef": fields{"name": m.name}, "key": "values.yaml"}, fields{"giveUpAfter": "1s"}
	}},
	{"hurry", func(m *specMaker) {
		m.spec["timeout"], m.spec["stalePendingAfter"], m.spec["maxHistory"] = "1s", "0s", 1
	}},
}
