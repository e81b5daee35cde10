package podfiles

import (
	"archive/tar"
	"bufio"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// ArchiveFlag, as the only argument of OutputsCommand, makes it print scratch as a tar archive.
// kubectl cp would need a tar program, which the helper image may lack.
const ArchiveFlag = "--tar"

// holdScratch returns only when the container is told to stop, because the kubelet removes scratch
// once all of a pod's containers have ended. A running container has no termination message, so the
// report goes to its log.
func (p Pod) holdScratch(ctx context.Context, report Report) error {
	_, err := fmt.Fprintf(p.Stdout, "%s\n", report.encode())
	if err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

// UnstoredReport finds, in the log of OutputsCommand, the report by which it says that it has given up
// and is holding scratch. The result is for ParseReport, and is "" if there is none.
func UnstoredReport(log string) string {
	for line := range strings.Lines(log) {
		if _, ok := ParseReport(line); ok {
			return strings.TrimSpace(line)
		}
	}
	return ""
}

// archiveScratch prints the files, folders and links of scratch. Special files have no content to save.
func (p Pod) archiveScratch(ctx context.Context) error {
	out := bufio.NewWriter(p.Stdout)
	archive := tar.NewWriter(out)
	err := filepath.WalkDir(p.Scratch, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		isSpecial := entry.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0
		if path == p.Scratch || isSpecial {
			return nil
		}
		err = p.addToArchive(archive, path, entry)
		if err != nil {
			return fmt.Errorf("archiving %q: %w", path, err)
		}
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	err = archive.Close()
	if err != nil {
		return err
	}
	return out.Flush()
}

func (p Pod) addToArchive(archive *tar.Writer, path string, entry fs.DirEntry) error {
	info, err := entry.Info()
	if err != nil {
		return err
	}
	var target string
	if entry.Type() == fs.ModeSymlink {
		target, err = os.Readlink(path)
		if err != nil {
			return err
		}
	}
	header, err := tar.FileInfoHeader(info, target)
	if err != nil {
		return err
	}
	header.Name, err = filepath.Rel(p.Scratch, path)
	if err != nil {
		return err
	}
	err = archive.WriteHeader(header)
	if err != nil || !entry.Type().IsRegular() {
		return err
	}
	content, err := os.Open(path)
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.Copy(archive, content)
	return err
}
