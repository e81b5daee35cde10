package jobfile

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sort"
	"strings"

	"example.com/sheaf/batch/rules/glob"
)

// beforeWildcard returns a pattern's text up to its first wildcard, or all of it.
func beforeWildcard(pattern string) string {
	end := sort.Search(len(pattern), func(i int) bool { return glob.HasWildcard(pattern[:i+1]) })
	return pattern[:end]
}

// search is the look for one pattern's matches. They keep their paths in the batch, where the job's
// own pattern then finds the same ones.
type search struct {
	*Inputs
	pattern glob.Pattern
	// source and target are the pattern's base, on this machine and in the batch.
	source, target string
	files          []string
}

func (in *Inputs) findMatches(text string) ([]string, error) {
	text = path.Clean(text)
	pattern, err := glob.Parse(text)
	if err != nil {
		return nil, missingError{err}
	}
	source, err := in.locate(pattern.Base)
	if err != nil {
		return nil, err
	}
	target := pathOf(in.remoteFor(pattern.Base))
	s := &search{Inputs: in, pattern: pattern, source: source, target: target}

	_, stem := path.Split(beforeWildcard(text))
	stem, _, _ = strings.Cut(stem, `\`)
	err = s.searchFolder("", stem, nil)
	return s.files, err
}

// searchFolder looks in a folder under the base, at the names that start with stem. With a pattern
// such as reads/${sample}_*, each of many elements thus reads only its own few names.
func (s *search) searchFolder(folder, stem string, parents []fs.FileInfo) error {
	source := filepath.Join(s.source, folder)
	info, err := os.Stat(source)
	if isAbsent(err) || err == nil && (!info.IsDir() || isAmong(info, parents)) {
		return nil
	}
	if err != nil {
		return err
	}
	names, err := s.namesIn(source)
	if err != nil {
		return err
	}
	first, _ := slices.BinarySearch(names, stem)
	for _, name := range names[first:] {
		if !strings.HasPrefix(name, stem) {
			break
		}
		name = path.Join(folder, name)
		var found []string
		if selected, mayHold := s.pattern.Match(name); selected {
			found, err = s.walk(filepath.Join(s.source, name), s.target+"/"+name, nil)
		} else if mayHold {
			err = s.searchFolder(name, "", append(parents, info))
		}
		if err != nil {
			return err
		}
		s.files = append(s.files, found...)
	}
	return nil
}

// namesIn returns a folder's names in order, and reads each folder once.
func (in *Inputs) namesIn(folder string) ([]string, error) {
	if names, ok := in.listings[folder]; ok {
		return names, nil
	}
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	in.listings[folder] = names
	return names, nil
}
