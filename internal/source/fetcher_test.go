package source

import (
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
)

func TestChoosesVersionsByHelmsRules(t *testing.T) {
	eachSource(t, func(t *testing.T, s *testSource) {
		s.add("1.2.0", "1.10.0", "1.9.0+build.7", "2.0.0", "2.1.0-rc.1", "0.9.0")
		f := quickFetcher()
		for asked, want := range map[string]string{
			"": "2.0.0", "1.x": "1.10.0", "~1.9": "1.9.0+build.7", "1.9.0+build.7": "1.9.0+build.7", "1.2": "1.2.0",
			">=2.0.0-0": "2.1.0-rc.1", "<1": "0.9.0", " 1.2.0 ": "1.2.0", //nolint:gocritic // typed with spaces
		} {
			wantVersion(t, f, s.at(asked), want)
		}
		wantFailure(t, f, s.at("3.x"), passing, "no version matches 3.x; the newest is 2.1.0-rc.1")
		wantFailure(t, f, s.at("latest"), permanent, "neither a version nor a semver range")
		other := s.at("1.x")
		other.Name = "absent"
		for _, ref := range []Ref{s.at("3.0.0"), other} {
			if _, err := f.Fetch(t.Context(), ref); !errors.Is(err, ErrNotFound) || IsPermanent(err) {
				t.Errorf("%s %s: got %v", ref.Name, ref.Version, err)
			}
		}
	})
}

func TestManyReleasesCauseOneDownload(t *testing.T) {
	eachSource(t, func(t *testing.T, s *testSource) {
		s.add("1.0.0")
		f := quickFetcher()
		charts := make([]*Chart, 60)
		var group sync.WaitGroup
		for i := range charts {
			group.Go(func() { charts[i] = must(f.Fetch(t.Context(), s.at([]string{"", "1.x", "1.0.0"}[i%3]))) })
		}
		group.Wait()
		if loaded, downloads := len(slices.Compact(charts)), s.count(".tgz")+s.count("/blobs/"); loaded != 1 || downloads != 1 || s.count("index.yaml") > 1 {
			t.Errorf("%d charts from %d downloads and %d reads of the index", loaded, downloads, s.count("index.yaml"))
		}
	})
}

func TestVersionThatWasJustPublishedIsFound(t *testing.T) {
	eachSource(t, func(t *testing.T, s *testSource) {
		s.add("1.0.0")
		f := quickFetcher()
		wantVersion(t, f, s.at("1.x"), "1.0.0")
		s.add("1.1.0")
		wantVersion(t, f, s.at("1.x"), "1.0.0")
		wantVersion(t, f, s.at("1.1.0"), "1.1.0")
		s.add("2.0.0")
		wantVersion(t, f, s.at("2.x"), "2.0.0")
	})
}

func TestUnchangedIndexIsNotSentAgain(t *testing.T) {
	s, f := newRepository(t), quickFetcher()
	s.add("1.0.0")
	ref := s.at("1.x")
	ref.MaxAge = time.Nanosecond
	first := wantVersion(t, f, ref, "1.0.0")
	s.setIntercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Header.Get("If-None-Match") == "" {
			t.Errorf("%s was asked for with no condition", r.URL)
		}
		return false
	})
	if wantVersion(t, f, ref, "1.0.0") != first || s.count("index.yaml") != 2 {
		t.Errorf("the index was read %d times", s.count("index.yaml"))
	}
}

func TestDigestPin(t *testing.T) {
	eachSource(t, func(t *testing.T, s *testSource) {
		pin := s.publish("1.0.0", archiveOf("1.0.0"), nil)
		s.add("1.1.0")
		f := quickFetcher()
		wantVersion(t, f, s.at("1.1.0"), "1.1.0")
		pinned := func(version, digest string) Ref {
			ref := s.at(version)
			ref.Digest = digest
			return ref
		}
		for _, version := range []string{"1.0.0", "1.x", ""} {
			wantVersion(t, f, pinned(version, pin), "1.0.0")
		}
		wantFailure(t, f, pinned("1.1.0", pin), permanent, "pinned")
		wantFailure(t, f, pinned("1.0.0", "sha256:abc"), permanent, "64 hexadecimal digits")
	})
}

func TestProvenance(t *testing.T) {
	author, stranger := newSigner(), newSigner()
	eachSource(t, func(t *testing.T, s *testSource) {
		good := archiveOf("1.0.0")
		s.publish("1.0.0", good, author.sign(good, "1.0.0"))
		s.publish("2.0.0", pack(chartrepo.Files{"Chart.yaml": chartYAML("2.0.0"), "added": "x"}), author.sign(archiveOf("2.0.0"), "2.0.0"))
		s.publish("3.0.0", good, author.sign(good, "1.0.0"))
		s.add("4.0.0")
		f := quickFetcher()
		verified := func(version string, keyring []byte) Ref {
			ref := s.at(version)
			ref.Keyrings = [][]byte{keyring}
			return ref
		}
		wantVersion(t, f, verified("1.0.0", author.keyring(t)), "1.0.0")
		wantVersion(t, f, verified("1.0.0", append(stranger.armoured(t), author.armoured(t)...)), "1.0.0")
		wantVersion(t, f, s.at("2.0.0"), "2.0.0") // cached without verification, which must not count below
		wantFailure(t, f, verified("1.0.0", stranger.keyring(t)), permanent, "unknown entity")
		wantFailure(t, f, verified("1.0.0", []byte{}), permanent, "holds no key")
		wantFailure(t, f, verified("2.0.0", author.keyring(t)), permanent, "sum does not match")
		wantFailure(t, f, verified("3.0.0", author.keyring(t)), permanent, "verifying provenance")
		wantFailure(t, f, verified("4.0.0", author.keyring(t)), permanent, "is missing")
	})
}

func TestRegistryOnLoopbackMaySpeakPlainHTTP(t *testing.T) {
	s := newRegistry(t)
	s.add("1.0.0")
	plain := httptest.NewUnstartedServer(s.Config.Handler)
	plain.Config.ErrorLog = log.New(io.Discard, "", 0)
	plain.Start()
	defer plain.Close()
	for _, version := range []string{"1.x", "1.0.0"} {
		ref := s.at(version)
		ref.Repo = strings.Replace(plain.URL, "http", "oci", 1) + "/charts/"
		wantVersion(t, quickFetcher(), ref, "1.0.0")
	}
}

func TestBadDownloadsArePermanent(t *testing.T) {
	s, f := newRepository(t), quickFetcher()
	s.publish("1.0.0", []byte("<html>a page</html>"), nil)
	s.publish("2.0.0", make([]byte, MaxArchiveBytes+1), nil)
	wantFailure(t, f, s.at("1.0.0"), permanent, "not a gzipped tar archive")
	wantFailure(t, f, s.at("2.0.0"), permanent, "limit of 32 MiB")
}

func TestArtifactIsCheckedByDigest(t *testing.T) {
	archive, requests := archiveOf("1.0.0"), make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests <- r.URL.Path
		w.Header().Set("Content-Encoding", "gzip")
		must(w.Write(archive))
	}))
	defer server.Close()
	f, sum := quickFetcher(), digest.FromBytes(archive).String()
	fetch := func(url, digest string) (*Chart, error) { return f.await(t.Context(), f.artifactRequest(url, digest)) }
	first := must(fetch(server.URL+"/a.tgz", sum))
	if must(fetch(server.URL+"/b.tgz", sum)) != first || len(requests) != 1 {
		t.Errorf("one archive under two names took %d requests", len(requests))
	}
	if chart, err := f.PollArtifact(server.URL+"/a.tgz", sum, nil); chart != first {
		t.Errorf("polling gave %v", err)
	}
	must(fetch(server.URL+"/a.tgz", digest.SHA512.FromBytes(archive).String()))
	_, err := fetch(server.URL+"/a.tgz", digest.FromString("other").String())
	wantError(t, err, permanent, "has the digest "+sum)
	_, err = fetch(server.URL+"/a.tgz", "")
	wantError(t, err, permanent, "digest")
}
