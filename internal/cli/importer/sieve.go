package importer

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/redact"
)

// sieve tells secret values from those that may go into Git. In doubt, a value is secret.
type sieve struct {
	release kube.Release
	// inSecrets is the data of the Secrets that the chart has rendered.
	inSecrets []string
	// known are the secrets found so far, which other values may quote.
	known *redact.Set
}

func newSieve(deployed *record.Content, release kube.Release, known *redact.Set) *sieve {
	s := &sieve{release: release, known: cmp.Or(known, &redact.Set{}).Clone()}
	manifests := []string{deployed.Manifest}
	for _, hook := range deployed.Hooks {
		manifests = append(manifests, hook.Manifest)
	}
	for _, manifest := range manifests {
		objects, err := apply.Parse(manifest)
		if err != nil {
			s.inSecrets = append(s.inSecrets, manifest) // any of it may be a Secret
		}
		for _, object := range objects {
			if object.Ref.Is(kube.Secret) {
				s.inSecrets = append(s.inSecrets, dataOf(object)...)
			}
		}
	}
	s.known.Allow(release.Name, release.Namespace)
	return s
}

// dataOf returns a Secret's values. Unlike a mask, it keeps mere words too, such as a user's name.
func dataOf(secret *apply.Object) []string {
	texts := redact.SecretData(secret.Body)
	for l := range leaves(secret.Body["stringData"], "", "") {
		texts = append(texts, l.text)
	}
	for l := range leaves(secret.Body["data"], "", "") {
		if plain, err := base64.StdEncoding.DecodeString(l.text); err == nil {
			texts = append(texts, string(plain))
		}
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}

// leaf is a string or a number among the values.
type leaf struct {
	// key is the nearest above it, and outer the one above that.
	outer, key string
	text       string
}

// leaves gives the value of a pair such as {name: DB_PASSWORD, value: ...} that name as its key.
func leaves(value any, outer, key string) iter.Seq[leaf] {
	return func(yield func(leaf) bool) { visitLeaves(value, outer, key, yield) }
}

func visitLeaves(value any, outer, key string, yield func(leaf) bool) bool {
	switch value := value.(type) {
	case map[string]any:
		for name, inner := range value {
			if !visitLeaves(inner, key, keyOf(value, name), yield) {
				return false
			}
		}
	case []any:
		return !slices.ContainsFunc(value, func(item any) bool { return !visitLeaves(item, outer, key, yield) })
	case nil, bool:
	default:
		return value == "" || yield(leaf{outer, key, fmt.Sprint(value)})
	}
	return true
}

func keyOf(table map[string]any, name string) string {
	if name != "value" {
		return name
	}
	variable, _ := table["name"].(string)
	return cmp.Or(variable, name)
}

// part returns two sets of values that, merged, give all of them.
func (s *sieve) part(values map[string]any) (public, secret map[string]any) {
	secrets := map[leaf]bool{}
	var rest []leaf
	var texts []string
	for l := range leaves(values, "", "") {
		if s.isSecret(l) {
			secrets[l] = true
			s.known.AddValues(map[string]any{l.key: l.text})
		} else {
			rest, texts = append(rest, l), append(texts, l.text)
		}
	}
	for i, masked := range s.known.ApplyAll(texts) {
		secrets[rest[i]] = masked != texts[i]
	}
	return partTable(values, "", secrets)
}

// partTable moves a list whole, since lists are not merged.
func partTable(table map[string]any, key string, secrets map[leaf]bool) (public, secret map[string]any) {
	public, secret = map[string]any{}, map[string]any{}
	for name, value := range table {
		if inner, isTable := value.(map[string]any); isTable && len(inner) > 0 {
			innerPublic, innerSecret := partTable(inner, keyOf(table, name), secrets)
			if len(innerPublic) > 0 {
				public[name] = innerPublic
			}
			if len(innerSecret) > 0 {
				secret[name] = innerSecret
			}
		} else if slices.ContainsFunc(slices.Collect(leaves(value, key, keyOf(table, name))), func(l leaf) bool { return secrets[l] }) {
			secret[name] = value
		} else {
			public[name] = value
		}
	}
	return public, secret
}

func (s *sieve) isSecret(l leaf) bool {
	return redact.IsLikelySecretKey(l.key) || (redact.IsLikelySecretKey(l.outer) && !namesSomething(l.key)) || redact.LooksSecret(l.text) || s.endsUpInSecret(l)
}

// namesSomething reports whether a key, such as secret.name, says where a secret is and not what it is.
func namesSomething(key string) bool {
	key = strings.ToLower(key)
	return strings.HasPrefix(key, "existing") || slices.ContainsFunc([]string{"name", "namespace", "path", "type"}, func(end string) bool { return strings.HasSuffix(key, end) })
}

func (s *sieve) endsUpInSecret(l leaf) bool {
	if len(s.inSecrets) == 0 {
		return false
	}
	var one redact.Set
	one.Allow(s.release.Name, s.release.Namespace)
	one.AddValues(map[string]any{l.key: l.text})
	return slices.Contains(s.inSecrets, l.text) || !slices.Equal(one.ApplyAll(s.inSecrets), s.inSecrets)
}
