package gcs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"

	"cloud.google.com/go/storage"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
)

// KeyFile is the name of the key within a user's credentials secret.
const KeyFile = "key.json"

var errNoCredentials = errors.New("gs:// needs the user's own credentials: " +
	"an administrator must give the user a credentials_secret that holds " + KeyFile)

// userTokens returns the access tokens of the key in dir, which are fetched with the given client.
func userTokens(ctx context.Context, dir string, client *http.Client) (oauth2.TokenSource, error) {
	if dir == "" {
		return nil, errNoCredentials
	}
	key, err := os.ReadFile(filepath.Join(dir, KeyFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errNoCredentials
	}
	if err != nil {
		return nil, fmt.Errorf("reading the user's credentials: %w", err)
	}

	// A key of any other type would make the server read files, run programs or ask a metadata server.
	var header struct {
		Type google.CredentialsType `json:"type"`
	}
	err = json.Unmarshal(key, &header)
	if err != nil || (header.Type != google.ServiceAccount && header.Type != google.AuthorizedUser) {
		return nil, fmt.Errorf("the user's %s must be a JSON key of type service_account or authorized_user", KeyFile)
	}

	// The token source keeps its context, which therefore must not end with this call.
	ctx = context.WithValue(context.WithoutCancel(ctx), oauth2.HTTPClient, client)
	credentials, err := google.CredentialsFromJSONWithType(ctx, key, header.Type, storage.ScopeReadWrite)
	if err != nil {
		return nil, fmt.Errorf("reading the user's credentials: %w", err)
	}
	return credentials.TokenSource, nil
}
