package cli

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/client"
	"example.com/sheaf/batch/jobfile"
)

// recordsFolder holds a batch's upload records. Its dot keeps jobs' patterns from matching it.
const recordsFolder = ".uploads"

func recordPath(folder string) string { return recordsFolder + "/" + folder + ".json" }

// uploadRecord says where the files of one uploads folder came from, and what they held. It is
// stored among the batch's files.
type uploadRecord struct {
	Origin origin `json:"origin"`
	// Dir and Folder are those of jobfile.Inputs. Dir is absolute.
	Dir    string               `json:"dir"`
	Folder string               `json:"folder"`
	Inputs []jobfile.LocalInput `json:"inputs"`
	// Files is by path in the batch.
	Files map[string]fileDigest `json:"files"`
}

// origin is what gives a local path its meaning.
type origin struct {
	Host string `json:"host"`
	Home string `json:"home"`
}

// thisOrigin leaves empty what the system cannot tell.
func thisOrigin() origin {
	host, _ := os.Hostname()
	home, _ := os.UserHomeDir()
	return origin{Host: host, Home: home}
}

// fileDigest is all that a job can tell of an uploaded file.
type fileDigest struct {
	SHA256     string `json:"sha256"`
	Executable bool   `json:"executable,omitempty"`
}

func sha256Of(ctx context.Context, content io.Reader) (string, error) {
	const bytesBetweenChecks = 16 << 20
	hash := sha256.New()
	for ctx.Err() == nil {
		_, err := io.CopyN(hash, content, bytesBetweenChecks)
		if errors.Is(err, io.EOF) {
			return hex.EncodeToString(hash.Sum(nil)), nil
		}
		if err != nil {
			return "", err
		}
	}
	return "", ctx.Err()
}

// saveRecord does nothing if no job has a local input.
func (u *uploader) saveRecord(ctx context.Context, batchID int64) error {
	if len(u.inputs.Named) == 0 {
		return nil
	}
	dir, err := absolute(u.inputs.Dir)
	if err != nil {
		return err
	}
	record := uploadRecord{
		Origin: thisOrigin(),
		Dir:    dir,
		Folder: u.inputs.Folder,
		Inputs: u.inputs.Named,
		Files:  u.digests,
	}
	content := bytes.NewReader(encodeJSON(record))
	_, err = u.client.BatchFiles(batchID).Put(ctx, recordPath(record.Folder), content, client.PutOptions{})
	if err != nil {
		return fmt.Errorf("storing the list of local inputs: %w", err)
	}
	return nil
}

// absolute is filepath.Abs from the real current folder, which is where the system starts a ".." from.
func absolute(dir string) (string, error) {
	if filepath.IsAbs(dir) {
		return dir, nil
	}
	current, err := os.Getwd()
	if err != nil {
		return "", err
	}
	current, err = filepath.EvalSymlinks(current)
	return filepath.Join(current, dir), err
}

// readRecord returns nil if there is no such file.
func readRecord(ctx context.Context, folder client.Folder, path string) (*uploadRecord, error) {
	content, err := folder.Open(ctx, path)
	if batch.CodeOf(err) == batch.CodeNotFound {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer content.Close()
	record := &uploadRecord{}
	if err := json.NewDecoder(content).Decode(record); err != nil {
		return nil, fmt.Errorf("reading batch://%s: %w", path, err)
	}
	return record, nil
}

// readRecords returns all of a batch's records.
func readRecords(ctx context.Context, folder client.Folder) ([]*uploadRecord, error) {
	var records []*uploadRecord
	for file, err := range folder.List(ctx, recordsFolder) {
		if batch.CodeOf(err) == batch.CodeNotFound {
			break
		}
		if err != nil {
			return nil, err
		}
		record, err := readRecord(ctx, folder, file.Path)
		if err != nil {
			return nil, err
		}
		if record != nil {
			records = append(records, record)
		}
	}
	return records, nil
}
