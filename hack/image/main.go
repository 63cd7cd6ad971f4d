// Image builds Windvane's container image from Linux binaries, with no Docker engine and no base image.
//
//	image -name registry.example.com/windvane:v1.2.3 [-tarball FILE] BINARY...
//
// With -tarball it saves the image for `docker load`. Without, it pushes one image for each binary's
// architecture under the one name, with the logins of `docker login`. It prints the digest.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func main() {
	log.SetFlags(0)
	reference := flag.String("name", "", "name and tag of the image")
	file := flag.String("tarball", "", "file to save the image in, in place of pushing it")
	flag.Parse()
	digest, err := run(context.Background(), *reference, *file, flag.Args())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(digest)
}

func run(ctx context.Context, reference, file string, binaries []string) (v1.Hash, error) {
	tag, err := name.NewTag(reference)
	switch {
	case err != nil:
		return v1.Hash{}, fmt.Errorf("-name: %w", err)
	case len(binaries) == 0:
		return v1.Hash{}, errors.New("name the binaries to put in the image")
	case file == "":
		return push(ctx, tag, binaries)
	case len(binaries) > 1:
		return v1.Hash{}, errors.New("a tarball holds one architecture: name one binary")
	}
	image, _, err := newImage(binaries[0], tag.TagStr())
	if err != nil {
		return v1.Hash{}, err
	}
	if err := tarball.WriteToFile(file, tag, image); err != nil {
		return v1.Hash{}, err
	}
	return image.Digest()
}

func push(ctx context.Context, tag name.Tag, binaries []string) (v1.Hash, error) {
	var index v1.ImageIndex = empty.Index
	for _, binary := range binaries {
		image, platform, err := newImage(binary, tag.TagStr())
		if err != nil {
			return v1.Hash{}, err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	if err := remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return v1.Hash{}, fmt.Errorf("pushing %s: %w", tag, err)
	}
	return index.Digest()
}
