package fluxsource

import "testing"

func TestAnOCIRevisionGivesFluxsVersion(t *testing.T) {
	const digest = "sha256:0123456789abcdef"
	for _, c := range []struct{ chart, revision, version, digest string }{
		{"1.2.3", "1.2.3@" + digest, "1.2.3+0123456789ab", digest},
		{"v1.2.3+build", "1.2.3_build@" + digest, "1.2.3+0123456789ab", digest},
		{"1.2.3", digest, "1.2.3+0123456789ab", digest},
		{"1.2.3", "latest@" + digest, "1.2.3+0123456789ab", "latest@" + digest},
		{"1.2.3", "1.2.4@" + digest, "", ""},
		{"1.2.3", "1.2.3@sha256:01", "", ""},
	} {
		if version, digest, err := versionWithDigest(c.chart, c.revision); version != c.version || digest != c.digest || (err == nil) != (version != "") {
			t.Errorf("%+v: got %q, %q, %v", c, version, digest, err)
		}
	}
}
