package db

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/validate"
)

// Caller is an authenticated user.
type Caller struct {
	batch.User
	ID int64
	// ProjectIDs and Bars go with User.Projects.
	ProjectIDs []int64
	Blocked    []BlockReason
	// Drained comes with the caller so that a submission needs no further query for it.
	Drained bool
}

// users reads users, u in from, with their projects. Rows with one value of the column tag, which
// must come together, make one result.
func (t *tx) users(tag, from, rest string, values ...any) (all []Caller, tags []string, err error) {
	var c Caller
	var rowTag string
	var projectID *int64
	var project *string
	var bar BlockReason
	err = t.Each(`SELECT `+tag+`, u.id, u.name, u.admin, u.disabled, u.credentials_secret, p.id, p.name, `+blockReasonColumn+`,
		EXISTS (SELECT 1 FROM settings WHERE name = '`+settingDrain+`') FROM `+from+`
		LEFT JOIN members m ON m.user_id = u.id LEFT JOIN projects p ON p.id = m.project_id `+rest, values,
		args{&rowTag, &c.ID, &c.Name, &c.Admin, &c.Disabled, &c.CredentialsSecret, &projectID, &project, &bar, &c.Drained}, func() error {
			if len(all) == 0 || tags[len(tags)-1] != rowTag {
				c.Projects, c.ProjectIDs = []string{}, []int64{}
				all, tags = append(all, c), append(tags, rowTag)
			}
			if last := &all[len(all)-1]; project != nil {
				last.Projects, last.ProjectIDs = append(last.Projects, *project), append(last.ProjectIDs, *projectID)
				last.Blocked = append(last.Blocked, bar)
			}
			return nil
		})
	return all, tags, err
}

type tokenLookup struct {
	hash   []byte
	holder *Caller
}

// Authenticate returns the holder of a token that is in force, or nil. It is not cached, so that
// revoking a token or a membership takes effect on every server at once. The result is shared and
// must not be changed.
func (d *DB) Authenticate(_ context.Context, tokenHash []byte) (*Caller, error) {
	lookup := &tokenLookup{hash: tokenHash}
	err := readTogether(d, &d.tokenLookups, lookup, func(t *tx, all []*tokenLookup) error {
		hashes := make([][]byte, len(all))
		for i, l := range all {
			hashes[i] = l.hash
		}
		slices.SortFunc(hashes, bytes.Compare)
		hashes = slices.CompactFunc(hashes, bytes.Equal)
		holders, tags, err := t.users("k.hash", "tokens k JOIN users u ON u.id = k.user_id",
			"WHERE k.hash IN ("+repeated("?", len(hashes))+") AND k.revoked_at IS NULL AND NOT u.disabled ORDER BY k.hash", anys(hashes)...)
		for _, l := range all {
			if i := slices.Index(tags, string(l.hash)); i >= 0 && err == nil {
				l.holder = &holders[i]
			}
		}
		return err
	})
	return lookup.holder, err
}

// Users lists all users by name.
func (d *DB) Users(ctx context.Context) (users []batch.User, err error) {
	err = d.read(ctx, func(t *tx) error {
		found, _, err := t.users("u.name", "users u", "ORDER BY u.name, p.name")
		for _, c := range found {
			users = append(users, c.User)
		}
		return err
	})
	return users, err
}

// User returns one user.
func (d *DB) User(ctx context.Context, name string) (user batch.User, err error) {
	err = d.read(ctx, func(t *tx) error {
		found, _, err := t.users("u.name", "users u", "WHERE u.name = ? ORDER BY p.name", name)
		if err != nil {
			return err
		}
		if len(found) == 0 {
			return noSuch("user", name)
		}
		user = found[0].User
		return nil
	})
	return user, err
}

func noSuch(noun, name string) error {
	return batch.Errorf(batch.CodeNotFound, "there is no %s %s", noun, batch.Quote(name))
}

// idOf returns the id of a user or a project, or 0.
func (t *tx) idOf(table, name string) (id int64, err error) {
	_, err = t.One("SELECT id FROM "+table+" WHERE name = ?", args{name}, &id)
	return id, err
}

// require is idOf for a noun, "user" or "project", that must exist.
func (t *tx) require(noun, name string) (int64, error) {
	id, err := t.idOf(noun+"s", name)
	if err == nil && id == 0 {
		err = noSuch(noun, name)
	}
	return id, err
}

func (t *tx) insertNamed(noun, name, query string, values ...any) (int64, error) {
	id, err := t.Insert(query, values...)
	if t.isDuplicate(err) {
		err = batch.Errorf(batch.CodeAlreadyExists, "the %s %s already exists", noun, batch.Quote(name))
	}
	return id, err
}

// CreateUser adds a user and their memberships.
func (d *DB) CreateUser(ctx context.Context, user batch.NewUser, key *Key) error {
	return d.write(ctx, func(t *tx) error {
		if _, err := t.createUser(user); err != nil {
			return err
		}
		return t.insertKey(key, Receipt{})
	})
}

func (t *tx) createUser(user batch.NewUser) (int64, error) {
	id, err := t.insertNamed("user", user.Name, "INSERT INTO users (name, admin, credentials_secret) VALUES (?, ?, ?)", user.Name, user.Admin, user.CredentialsSecret)
	if err != nil {
		return 0, err
	}
	var faults validate.Faults
	for i, name := range user.Projects {
		projectID, err := t.idOf("projects", name)
		if err != nil {
			return 0, err
		}
		if projectID == 0 {
			faults.Addf(fmt.Sprintf("/projects/%d", i), "there is no project %s", batch.Quote(name))
		} else if err := t.addMember(projectID, id); err != nil {
			return 0, err
		}
	}
	return id, faults.Err()
}

// ChangeUser applies a change, unless it would leave no administrator.
func (d *DB) ChangeUser(ctx context.Context, name string, change batch.UserChange) error {
	return d.write(ctx, func(t *tx) error {
		const administrators = "SELECT id FROM users WHERE admin AND NOT disabled ORDER BY id"
		// The locks keep two administrators from removing each other.
		if _, err := column[int64](t, administrators+t.LockClause(exclusive)); err != nil {
			return err
		}
		id, err := t.require("user", name)
		if err != nil {
			return err
		}
		err = t.Exec(`UPDATE users SET admin = COALESCE(?, admin), disabled = COALESCE(?, disabled),
			credentials_secret = COALESCE(?, credentials_secret) WHERE id = ?`, change.Admin, change.Disabled, change.CredentialsSecret, id)
		if err != nil {
			return err
		}
		left, err := column[int64](t, administrators)
		if err == nil && len(left) == 0 {
			return validate.Invalidf("", "this would leave no administrator; make another one first")
		}
		return err
	})
}

// Bootstrap gives an empty database the user admin and the project default, and reports whether it
// did. tokenHash is called only then, and before the commit, so a token is never in force unsaved.
func (d *DB) Bootstrap(ctx context.Context, tokenHash func() ([]byte, error)) (created bool, err error) {
	var hash []byte
	var hashErr error
	err = d.write(ctx, func(t *tx) error {
		created = false
		// Servers that start together take turns on this row.
		if _, err := t.One("SELECT 1 FROM settings WHERE name = ?"+t.LockClause(exclusive), args{settingDatabaseID}, new(int)); err != nil {
			return err
		}
		if exists, err := t.One("SELECT 1 FROM users LIMIT 1", nil, new(int)); exists || err != nil {
			return err
		}
		if err := t.createProject(batch.NewProject{Name: DefaultProject}); err != nil {
			return err
		}
		id, err := t.createUser(batch.NewUser{Name: "admin", Admin: true, Projects: []string{DefaultProject}})
		if err != nil {
			return err
		}
		if hash == nil {
			hash, hashErr = tokenHash()
			if hashErr != nil {
				return hashErr
			}
		}
		created = true
		_, err = t.insertToken(id, "first", hash, d.now())
		return err
	})
	if hashErr != nil {
		err = hashErr
	}
	return created, err
}
