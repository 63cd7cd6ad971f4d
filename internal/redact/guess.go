package redact

import (
	"regexp"
	"strings"
)

var (
	secretKey = regexp.MustCompile(`(?i)(password|passwd|passphrase|token|(api|secret|private|access|license|encryption)[_-]?key|(client|jwt|cookie|webhook)[_-]?secret)$`)
	// likelyKey adds the keys that hold a secret often, and something else at times.
	likelyKey = regexp.MustCompile(`(?i)(pass|pwd|passwords|tokens|secret|secrets|credentials?|salt|cookie|dsn|connection[_-]?string|authorization|webhook([_-]?url)?|` +
		`(password|secret|token)[_-]?(hash|b64|base64|value)|secret[_-]?key[_-]?base|(fernet|master|signing|auth|app|account|routing|service|shared|ssh|tls)[_.-]?key)$`)
	// referenceKey is that of a Secret's name, or of a key in one.
	referenceKey = regexp.MustCompile(`(?i)^(existing|use|create|from|envFrom)|(pull|tls|from)secrets?$`)

	secretText = regexp.MustCompile(strings.Join([]string{
		`PRIVATE KEY( BLOCK)?-----`,
		`[a-zA-Z]://[^/\s:@]*:[^/\s@]+@`, // a URL with a password
		`[^/\s:@]+:[^/\s@]+@tcp\(`,       // MySQL's form of that
		`\beyJ[\w-]{8,}\.eyJ[\w-]{8,}\.`, // a JSON web token
		`\$(2[aby]|apr1|argon2id?|[156])\$\S{8,}`,
		`\b(gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk_live_|AKIA|AGE-SECRET-KEY-)[\w-]{12,}`,
		`hooks\.slack\.com/services/\w`,
		`\b(Bearer|Basic) [\w.+/=-]{16,}`,
	}, "|"))
	// assignment finds the keys in a configuration file or an argument, whose values are no variable or template.
	assignment = regexp.MustCompile(`([\w.-]+)["']?[ \t]*[:=][ \t]*["']?[^\s"'${]`)
)

// IsSecretKey reports whether a value is secret wherever it ends up, by its key.
func IsSecretKey(key string) bool { return secretKey.MatchString(key) }

// IsLikelySecretKey is IsSecretKey for one who would rather hide too much.
func IsLikelySecretKey(key string) bool {
	return (IsSecretKey(key) || likelyKey.MatchString(key)) && !referenceKey.MatchString(key)
}

// LooksSecret reports whether a text has the form of a credential, or sets one.
func LooksSecret(text string) bool {
	for _, match := range assignment.FindAllStringSubmatch(text, -1) {
		if IsLikelySecretKey(match[1]) {
			return true
		}
	}
	return secretText.MatchString(text)
}

// AddLikely adds those of a chart's values that are likely to be secret, by their key or their form.
func (s *Set) AddLikely(values any) {
	switch value := values.(type) {
	case map[string]any:
		for key, inner := range value {
			if IsLikelySecretKey(key) {
				s.AddValues(inner)
			} else {
				s.AddLikely(inner)
			}
		}
	case []any:
		for _, item := range value {
			s.AddLikely(item)
		}
	case string:
		if LooksSecret(value) {
			s.Add(value)
		}
	}
}
