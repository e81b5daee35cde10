package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"example.com/sheaf/batch/server/internal/app"
)

const adminTokenVariable = "SHEAF_ADMIN_TOKEN"

func adminTokenPath(dataDir string) string { return filepath.Join(dataDir, "admin.token") }

// bootstrap gives an empty database its administrator.
func bootstrap(ctx context.Context, application *app.App, dataDir string) error {
	_, err := application.Bootstrap(ctx, func() (string, error) {
		token := strings.TrimSpace(os.Getenv(adminTokenVariable))
		if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return "", fmt.Errorf("%s must be printable ASCII with no spaces", adminTokenVariable)
		}
		if token != "" {
			return token, nil
		}
		token = app.RandomToken()
		return token, saveToken(adminTokenPath(dataDir), token)
	})
	return err
}

// saveToken sets an older file aside, since it may be the only key to another database.
func saveToken(path, token string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	err := os.Rename(path, path+time.Now().UTC().Format(".20060102T150405.000"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(token + "\n")
	return errors.Join(err, file.Sync(), file.Close())
}

// greet prints a curl line that works. It names where the token is and never shows it, because
// this output usually ends up in a log.
func greet(ctx context.Context, out io.Writer, application *app.App, url, dataDir string) {
	works := func(token string) bool {
		_, err := application.Authenticate(ctx, strings.TrimSpace(token))
		return err == nil
	}
	saved, _ := os.ReadFile(adminTokenPath(dataDir))
	given := os.Getenv(adminTokenVariable)
	token := "$SHEAF_TOKEN"
	switch {
	case given != "" && works(given):
		token = "$" + adminTokenVariable
	case works(string(saved)):
		token = "$(cat '" + strings.ReplaceAll(adminTokenPath(dataDir), "'", `'\''`) + "')"
	}
	const body = `{"jobs": [{"command": "echo hello"}]}`
	example := fmt.Sprintf(`curl --fail-with-body -H "Authorization: Bearer %s" %s/batches -d '%s'`, token, url, body)
	fmt.Fprintf(out, "Sheaf is listening on %s. Try:\n\n  %s\n\n", url, example)
	if given != "" && token != "$"+adminTokenVariable {
		fmt.Fprintf(out, "%s is not a token of this database; it is used only when the database is empty.\n\n",
			adminTokenVariable)
	}
}
