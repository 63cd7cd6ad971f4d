package controller

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/strvals"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/windvane-dev/windvane/internal/kube"
)

func valuesOf(ctx context.Context, text string, inline map[string]any, sources ...ValuesSource) (map[string]any, error) {
	in := Inputs{Data: func(context.Context, schema.GroupVersionKind, string) (map[string][]byte, error) {
		return map[string][]byte{"": []byte(text)}, nil
	}}
	return in.Values(ctx, sources, inline, new([]string))
}

func TestValuesPastALimitAreRefusedBeforeTheyAreBuilt(t *testing.T) {
	asSet := ValuesSource{TargetPath: "a", SetAt: strvals.ParseInto, MayAssign: true}
	for name, test := range map[string]struct {
		text    string
		sources []ValuesSource
		want    string
	}{
		"indices":           {"x", []ValuesSource{{Kind: kube.Secret, TargetPath: "a[65535].a[+65535]"}}, "100000 values"},
		"indices, in turn":  {"x", []ValuesSource{{TargetPath: "a[65535]"}, {TargetPath: "b[65535]"}}, "100000 values"},
		"indices in a text": {`x,b[6\5535][65535]=1`, []ValuesSource{asSet}, "100000 values"},
		"files":             {"a: [" + strings.Repeat("1,", 2000) + "]", make([]ValuesSource, 64), "100000 values"},
		"bytes":             {strings.Repeat("#", 1<<20), make([]ValuesSource, 9), "8 MiB"},
	} {
		if _, err := valuesOf(t.Context(), test.text, nil, test.sources...); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", name, err, test.want)
		}
	}
	if _, err := valuesOf(t.Context(), "x,a[65535][65535]", nil, ValuesSource{TargetPath: "a[65535]"}); err != nil {
		t.Errorf("a literal text was counted as paths: %v", err)
	}
}

func TestMergingChangesNothingThatIsShared(t *testing.T) {
	text := "m: {list: [{a: 1}]}\n#" + strings.Repeat("-", smallText)
	inline := map[string]any{"m": map[string]any{"b": 2.0}}
	file, paths := []ValuesSource{{}}, []ValuesSource{{TargetPath: "m.list[0].a"}, {TargetPath: "m.b"}}
	if _, err := valuesOf(t.Context(), text, inline, slices.Concat(file, paths)...); err != nil {
		t.Fatal(err)
	}
	got, err := valuesOf(t.Context(), text, inline, file...)
	want := map[string]any{"m": map[string]any{"list": []any{map[string]any{"a": 1.0}}, "b": 2.0}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v and %v", got, err)
	}
}
