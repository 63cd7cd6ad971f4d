package source

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/Masterminds/semver/v3"
)

// offer is one version of a chart, as an index or a tag list shows it.
type offer struct {
	version string
	// location is the archive's URL, or the tag.
	location string
	// digest is the start of the SHA-256 that an index gives: enough to tell archives apart, never trusted.
	digest string
}

const (
	offerBytes        = 48
	offerDigestLength = 16
)

func shortDigest(digest string) string {
	digest = strings.TrimPrefix(digest, digestPrefix)
	return strings.ToLower(digest[:min(len(digest), offerDigestLength)])
}

// versionQuery is an exact version or a range.
type versionQuery struct {
	text       string
	constraint *semver.Constraints
	exact      bool
	// build is the build metadata of a single version. A constraint ignores it.
	build string
}

func parseVersionQuery(text string) (versionQuery, error) {
	text = strings.TrimSpace(text)
	constraint, err := semver.NewConstraint(cmp.Or(text, "*"))
	if err != nil {
		return versionQuery{}, permanentf("%q is neither a version nor a semver range: %w", text, err)
	}
	q := versionQuery{text: text, constraint: constraint, exact: !IsRange(text)}
	if single, err := semver.NewVersion(strings.TrimLeft(text, "= ")); err == nil {
		q.build = single.Metadata()
	}
	return q, nil
}

// IsRange reports whether what a chart's version stands for can change as versions are published.
func IsRange(version string) bool {
	_, err := semver.StrictNewVersion(strings.TrimPrefix(strings.TrimSpace(version), "v"))
	return err != nil
}

// Admits reports whether a version is among those that a range stands for.
func Admits(versions, version string) bool {
	query, err := parseVersionQuery(versions)
	if err == nil {
		_, err = query.pick([]offer{{version: version}})
	}
	return err == nil
}

// pick follows Helm: a version that is spelled as asked, or else the highest that satisfies the range.
// Unlike Helm, it never gives one build for another.
func (q versionQuery) pick(offers []offer) (offer, error) {
	var best offer
	var bestVersion, newest *semver.Version
	for _, candidate := range offers {
		if q.text != "" && candidate.version == q.text {
			return candidate, nil
		}
		version, err := semver.NewVersion(candidate.version)
		if err != nil {
			continue
		}
		if newest == nil || version.GreaterThan(newest) {
			newest = version
		}
		fits := q.constraint.Check(version) && (q.build == "" || version.Metadata() == q.build)
		if fits && (bestVersion == nil || version.GreaterThan(bestVersion)) {
			best, bestVersion = candidate, version
		}
	}
	switch {
	case bestVersion != nil:
		return best, nil
	case newest == nil:
		return best, fmt.Errorf("%w: the source has no version of this chart", ErrNotFound)
	}
	return best, fmt.Errorf("%w: no version matches %s; the newest is %s", ErrNotFound, cmp.Or(q.text, "a stable release"), newest.Original())
}

// admits reports whether a pinned chart has a version that was asked for.
func (q versionQuery) admits(version string) bool {
	_, err := q.pick([]offer{{version: version}})
	return q.text == "" || err == nil
}
