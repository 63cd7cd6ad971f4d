package redact

import (
	"iter"
	"regexp"
	"strings"
	"unicode"
)

// everyday holds the words that Secrets often hold and that messages and notes are full of.
var everyday = func() map[string]bool {
	all := map[string]bool{}
	for word := range strings.FieldsSeq(`admin administrator root user guest default system operator test demo example
		password secret token true false none null enabled disabled disable require required auto
		http https local localhost cluster server client service master main primary
		debug info warn warning error production staging development
		postgres postgresql mysql mariadb redis mongodb rabbitmq elastic kafka minio grafana`) {
		all[word] = true
	}
	return all
}()

var (
	credentialKey = regexp.MustCompile(`(?i)pass|pwd|pw$|secret|token|key|salt|cookie|pin$`)
	identityKey   = regexp.MustCompile(`(?i)(user|user[-_]?name|login|database|db|db[-_]?name|host|hostname)$`)
	plainWord     = regexp.MustCompile(`^[a-z_]{1,12}$`)
)

// isHarmless reports whether a value in a Secret is a mere word, under a key that is not a credential's.
func isHarmless(key, value string) bool {
	if key == "" || !plainWord.MatchString(value) {
		return false
	}
	return (everyday[value] || identityKey.MatchString(key)) && !credentialKey.MatchString(key)
}

var (
	joinedBefore = regexp.MustCompile(`[A-Za-z][-_]?$`)
	joinedAfter  = regexp.MustCompile(`^[-_]?[A-Za-z]`)
	shortFlag    = regexp.MustCompile(`(^|\W)-[A-Za-z]$`)
)

// standsAlone reports whether a word between these texts is no part of a
// longer one, such as "admin-password". In "-padmin" it is a flag's value.
func standsAlone(before, after string) bool {
	before, after = before[max(0, len(before)-3):], after[:min(len(after), 2)]
	return !joinedAfter.MatchString(after) && (!joinedBefore.MatchString(before) || shortFlag.MatchString(before))
}

// words returns the runs of letters and digits in a text.
func words(text string) iter.Seq[string] {
	return strings.FieldsFuncSeq(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}
