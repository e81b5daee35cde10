package attemptio

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
)

// An attempt's token is its kind, which says whether writes are staged, then the attempt's id and
// its folder, and last a signature of all that.
const (
	directTokenKind   = "attempt"
	stagedTokenKind   = "staging"
	tokenFieldsFormat = ".%d.%d.%d.%d.%d."
)

func (f JobFiles) tokenFormat() string {
	if f.staged {
		return stagedTokenKind + tokenFieldsFormat
	}
	return directTokenKind + tokenFieldsFormat
}

// Token implements executor.Files.
func (f JobFiles) Token() string {
	id := f.attempt
	fields := fmt.Sprintf(f.tokenFormat(), id.BatchID, id.JobID, id.Instance, id.Number, f.folder)
	return fields + DeriveToken(f.store.attemptKey, fields)
}

// FilesOfToken returns the files that gave out a token, for as long as their attempt runs.
func (s *Store) FilesOfToken(ctx context.Context, token string) (executor.Files, error) {
	files := JobFiles{store: s, staged: strings.HasPrefix(token, stagedTokenKind)}
	id := &files.attempt
	// A token that cannot be parsed fails the comparison below.
	_, _ = fmt.Sscanf(token, files.tokenFormat(), &id.BatchID, &id.JobID, &id.Instance, &id.Number, &files.folder)
	if hmac.Equal([]byte(token), []byte(files.Token())) {
		running, err := s.db.Running(ctx, files.attempt)
		if err != nil {
			return nil, err
		}
		if running {
			return files, nil
		}
	}
	return nil, batch.Errorf(batch.CodeUnauthenticated, "the token is not that of a running attempt")
}

// DeriveToken returns a token that only someone who has both the secret and the text can work out.
func DeriveToken(secret, text string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(text))
	return "sheaf_" + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}
