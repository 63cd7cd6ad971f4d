package health

import (
	"errors"
	"runtime/metrics"
	"strings"
	"testing"

	"github.com/google/cel-go/common/types"
)

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func TestACostlyCallIsRefusedBeforeItIsMade(t *testing.T) {
	variables := map[string]any{"a": strings.Repeat("a", 70_000), "items": make([]int, 20_000)}
	doubled := func(start, twice string) string { return "[" + start + "]" + strings.Repeat(".map(x, "+twice+")", 40) }
	for _, expression := range []string{
		"a.replace('a', a) != ''",
		"a.replace('', a) != ''",
		"items.map(i, '').join(a) != ''",
		"items.map(i, a).join() != ''",
		"'%s'.format([items.map(i, a)]) != ''",
		"items.map(i, a.split('')).size() > 0",
		"items.map(i, a + 'b').size() > 0",
		"a.indexOf(a.substring(35000) + 'b') > 0",
		"a.matches('a{1000}a{1000}b')",
		"sets.intersects(items, items.map(i, 1))",
		"items.exists(i, 1 in items)",
		"items.filter(i, items.filter(j, false) == []) == []",
		doubled("a", "x + x") + " == []",
		doubled("items", "x + x") + " == []",
		doubled("1", "[x, x]") + ".all(x, x == x)",
		doubled("1", "{1: x, 2: optional.of(x)}") + ".all(x, x == x)",
	} {
		before := allocated()
		if _, err := Holds(expression, variables); !errors.Is(err, errOverAllowance) {
			t.Errorf("%.80s gives %v", expression, err)
		}
		if took := (allocated() - before) >> 20; took > 128 {
			t.Errorf("%.80s allocated %d MiB", expression, took)
		}
	}
}

func TestTheMeterChangesNoResult(t *testing.T) {
	variables := map[string]any{"many": make([]int, 5000), "status": map[string]any{
		"phase": "Up and running", "ready": 2, "at": "2024-05-06T07:08:09Z", "data": "dXA=",
		"conditions": []any{map[string]any{"type": "Ready", "status": "True"}, map[string]any{"type": "Old", "status": "False"}},
	}}
	l, err := loadLanguage()
	if err != nil {
		t.Fatal(err)
	}
	for _, expression := range []string{
		"status.conditions.filter(c, c.type == 'Ready').all(c, c.status == 'True')",
		"status.conditions.exists_one(c, c.status != 'True') && !has(status.lost)",
		"status.conditions.map(c, c.type).join(',') == 'Ready,Old'",
		"many.map(i, i + 1).filter(i, i > 0).size() == size(many)",
		"status.?lost.or(status.?ready).orValue(0) >= 1.5 && status.?lost.optMap(x, x + 1) == optional.none()",
		"'phase' in status && 2 in [1, status.ready] && -status.ready < 0",
		"status.phase.matches('^Up') && !matches(status.phase, 'down$') && status.phase.startsWith('Up')",
		"status.phase.lowerAscii().replace(' ', '-', 1).split('-')[1].contains('run')",
		"timestamp(status.at).getHours() == 7 && timestamp(status.at) + duration('1h') > timestamp(status.at)",
		"string(base64.decode(status.data)) == 'up' && '%d'.format([status.ready]) == '2'",
		"sets.contains([1, 2], [status.ready]) && type(status.phase) == string",
		"status.lost == 1 || true", "status.lost == 1", "status.ready / 0 == 1", "status.phase + 1 == 1", "size(status.ready) == 1",
		"status.ready.matches('2')", "status.phase.matches('(')", "unknown(1)", "'%.999999999f'.format([1.0]) == ''",
	} {
		tree, issues := l.env.Parse(expression)
		if issues.Err() != nil {
			t.Fatal(issues.Err())
		}
		plain, err := l.env.Program(tree)
		if err != nil {
			t.Fatal(err)
		}
		want, _, wantErr := plain.Eval(variables)
		if got, err := Holds(expression, variables); got != (want == types.True) || (err == nil) != (wantErr == nil) {
			t.Errorf("%s gives %v and %v, want %v and %v", expression, got, err, want, wantErr)
		}
	}
}
