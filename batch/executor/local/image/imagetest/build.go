package imagetest

import (
	"archive/tar"
	"bytes"
	"cmp"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// File is an entry of a layer. The folders above it need no entries of their own.
type File struct {
	// Path is written as it is. With a final slash, the entry is a folder.
	Path    string
	Content string
	// Mode is 0644 if it is left out, or 0755 for a folder.
	Mode int64
	// Symlink or HardLink makes the entry a link to that path.
	Symlink, HardLink string
	// Type is a type flag of archive/tar, for other kinds of entry.
	Type    byte
	ModTime time.Time
}

func (f File) header() *tar.Header {
	header := &tar.Header{Name: f.Path, Typeflag: f.Type, Mode: cmp.Or(f.Mode, 0o644), ModTime: f.ModTime}
	switch {
	case f.Type != 0:
	case f.Symlink != "":
		header.Typeflag, header.Linkname = tar.TypeSymlink, f.Symlink
	case f.HardLink != "":
		header.Typeflag, header.Linkname = tar.TypeLink, f.HardLink
	case strings.HasSuffix(f.Path, "/"):
		header.Typeflag, header.Mode = tar.TypeDir, cmp.Or(f.Mode, 0o755)
	default:
		header.Typeflag, header.Size = tar.TypeReg, int64(len(f.Content))
	}
	return header
}

// Archive returns the files as an uncompressed tar archive.
func Archive(t testing.TB, files ...File) []byte {
	t.Helper()
	var buffer bytes.Buffer
	archive := tar.NewWriter(&buffer)
	for _, file := range files {
		check(t, archive.WriteHeader(file.header()))
		_, err := io.WriteString(archive, file.Content)
		check(t, err)
	}
	check(t, archive.Close())
	return buffer.Bytes()
}

// Build returns an image for this machine, with one layer for each list of files.
func Build(t testing.TB, env []string, layers ...[]File) v1.Image {
	t.Helper()
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, Config: v1.Config{Env: env}, RootFS: v1.RootFS{Type: "layers"},
	})
	check(t, err)
	for _, files := range layers {
		archive := Archive(t, files...)
		open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive)), nil }
		layer, err := tarball.LayerFromOpener(open, tarball.WithCompressedCaching)
		check(t, err)
		image, err = mutate.AppendLayers(image, layer)
		check(t, err)
	}
	return image
}

// libraryPath matches a library, or the loader, in the output of ldd.
var libraryPath = regexp.MustCompile(`(/\S+) \(0x`)

// Programs returns this machine's programs of those names as /bin/NAME, with the shared libraries
// that they need. It skips the test if the machine lacks one of them, or ldd.
func Programs(t testing.TB, names ...string) []File {
	t.Helper()
	ldd := find(t, "ldd")
	var files []File
	added := map[string]bool{}
	for _, name := range names {
		program := find(t, name)
		files = append(files, hostFile(t, program, "/bin/"+filepath.Base(name)))
		listing, _ := exec.Command(ldd, program).Output() // It fails for a static program, which needs nothing.
		for _, match := range libraryPath.FindAllStringSubmatch(string(listing), -1) {
			library := match[1]
			if !added[library] {
				added[library] = true
				files = append(files, hostFile(t, library, library))
			}
		}
	}
	return files
}

func find(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		t.Skipf("%s is needed to build the image: %v", program, err)
	}
	return path
}

func hostFile(t testing.TB, from, to string) File {
	t.Helper()
	content, err := os.ReadFile(from)
	check(t, err)
	return File{Path: strings.TrimPrefix(to, "/"), Content: string(content), Mode: 0o755}
}
