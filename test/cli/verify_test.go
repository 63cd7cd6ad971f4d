package cli_test

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/windvane-dev/windvane/test/harness"
)

// keyring writes a new key, with its private part, and returns the file.
func keyring(s *harness.Scenario, name string) string {
	entity, err := openpgp.NewEntity(name, "", name+"@example.com", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	var keys bytes.Buffer
	s.Must(err)
	s.Must(entity.SerializePrivate(&keys, nil))
	return s.WriteFile(name+".gpg", keys.String())
}

func TestVerifyTakesOnlyATrustedSignature(t *testing.T) {
	t.Parallel()
	s := suite.Scenario(t)
	directory, trusted, other := t.TempDir(), keyring(s, "acme"), keyring(s, "other")
	server := httptest.NewServer(http.FileServer(http.Dir(directory)))
	t.Cleanup(server.Close)
	s.WindvaneHelm("package", chartPath(t), "--destination", directory, "--sign", "--key", "acme", "--keyring", trusted).Run()
	s.WindvaneHelm("repo", "index", directory).Run()
	for _, chart := range [][]string{{directory + "/shop-1.0.0.tgz"}, {"shop", "--repo", server.URL}} {
		deploy := append([]string{"deploy", "--verify", "--wait=false", "shop"}, chart...)
		upgrade := append([]string{"upgrade", "--verify", "shop"}, chart...)
		s.Windvane(append(deploy, "--keyring", trusted)...).Run()
		s.WindvaneHelm(append(upgrade, "--keyring", trusted)...).Run()
		// The chart is in Helm's cache by now.
		wantFailure(t, s.Windvane(append(deploy, "--keyring", other)...), "unknown entity")
		wantFailure(t, s.WindvaneHelm(append(upgrade, "--keyring", other)...), "unknown entity")
	}
	s.WantHistory("shop", "superseded", "superseded", "deployed")
}
