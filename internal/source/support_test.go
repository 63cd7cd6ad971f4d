package source

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"math/big"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"helm.sh/helm/v4/pkg/provenance"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
)

const (
	user     = "alice"
	password = "correct-horse"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func chartYAML(version string) string { return "apiVersion: v2\nname: app\nversion: " + version + "\n" }

func pack(files chartrepo.Files) []byte { return must(files.Pack("app")) }

func archiveOf(version string) []byte { return pack(chartrepo.Files{"Chart.yaml": chartYAML(version)}) }

func quickFetcher() *Fetcher { return NewFetcher(FetcherOptions{RefreshFloor: time.Millisecond}) }

func wantVersion(t testing.TB, f *Fetcher, ref Ref, want string) *Chart {
	t.Helper()
	chart, err := f.Fetch(t.Context(), ref)
	check(t, err)
	if got := chart.Helm.Metadata.Version; got != want {
		t.Fatalf("version %q gave %s, want %s", ref.Version, got, want)
	}
	return chart
}

type permanence bool

const (
	permanent permanence = true
	passing   permanence = false
)

func wantError(t testing.TB, err error, kind permanence, mention string) {
	t.Helper()
	if err == nil || permanence(IsPermanent(err)) != kind || !strings.Contains(err.Error(), mention) {
		t.Errorf("got %v (permanent: %v); want %q (permanent: %v)", err, IsPermanent(err), mention, kind)
	} else if strings.Contains(err.Error(), password) {
		t.Errorf("the error shows the password: %v", err)
	}
}

func wantFailure(t testing.TB, f *Fetcher, ref Ref, kind permanence, mention string) {
	t.Helper()
	_, err := f.Fetch(t.Context(), ref)
	wantError(t, err, kind, mention)
}

func caOf(server *httptest.Server) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

func clientCertificate() (cert, key []byte) {
	private := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour)}
	der := must(x509.CreateCertificate(rand.Reader, template, template, private.Public(), private))
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))})
}

// signer signs as `helm package --sign` does.
type signer struct{ entity *openpgp.Entity }

func newSigner() signer {
	return signer{must(openpgp.NewEntity("test", "", "test@example.com", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA}))}
}

func (s signer) sign(archive []byte, version string) []byte {
	signatory := provenance.Signatory{Entity: s.entity}
	return []byte(must(signatory.ClearSign(archive, "app-"+version+".tgz", []byte(chartYAML(version)))))
}

func (s signer) keyring(t testing.TB) []byte {
	var out bytes.Buffer
	check(t, s.entity.Serialize(&out))
	return out.Bytes()
}

func (s signer) armoured(t testing.TB) []byte {
	var out bytes.Buffer
	encoder := must(armor.Encode(&out, openpgp.PublicKeyType, nil))
	check(t, errors.Join(s.entity.Serialize(encoder), encoder.Close()))
	return append(out.Bytes(), '\n')
}
