// This command packs manager binaries into one multi-arch OCI image. It needs no daemon and no base image,
// and the same binaries always give the same digest.
package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

func main() {
	name, version, out := flag.String("name", "", "The image's name and tag."), flag.String("version", "", "The release."), flag.String("out", "", "The directory to write.")
	flag.Parse()
	if err := write(*out, *name, *version, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

// write takes binaries that are named NAME-OS-ARCH.
func write(out, name, version string, binaries []string) error {
	var index v1.ImageIndex = empty.Index
	for _, binary := range binaries {
		parts := strings.Split(filepath.Base(binary), "-")
		if len(parts) != 3 {
			return fmt.Errorf("%s is not named NAME-OS-ARCH", binary)
		}
		platform := &v1.Platform{OS: parts[1], Architecture: parts[2]}
		image, err := pack(binary, platform, version)
		if err != nil {
			return err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	if err := os.RemoveAll(filepath.Join(out, "blobs")); err != nil {
		return err
	}
	dir, err := layout.Write(out, empty.Index)
	if err != nil {
		return err
	}
	if err := dir.AppendIndex(index, layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": name})); err != nil {
		return err
	}
	digest, err := index.Digest()
	fmt.Printf("==> %s is in %s, with the digest %s\n", name, out, digest)
	return err
}

func pack(binary string, platform *v1.Platform, version string) (v1.Image, error) {
	content, err := os.ReadFile(binary)
	if err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	files := tar.NewWriter(&archive)
	headerErr := files.WriteHeader(&tar.Header{Name: "manager", Mode: 0o555, Size: int64(len(content))})
	_, err = files.Write(content)
	if err := errors.Join(headerErr, err, files.Close()); err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil },
		tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	image, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Entrypoint: []string{"/manager"}, User: "65532:65532", Labels: map[string]string{
			"org.opencontainers.image.version": version, "org.opencontainers.image.licenses": "Apache-2.0",
		}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}
