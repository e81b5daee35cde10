package db

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/validate"
)

// Caller is an authenticated user.
type Caller struct {
	batch.User
	ID int64
	// ProjectIDs and Blocked have an entry for each of User.Projects.
	ProjectIDs []int64
	Blocked    []BlockReason
	// Drained comes with the caller so that a submission needs no further query for it.
	Drained bool

	// foundBy is the value of userQuery.groupBy in the caller's rows.
	foundBy string
}

// userQuery is the parts of a query for users. In it, u is the user and p is each of their projects.
type userQuery struct {
	// groupBy is a column. Rows with the same value in it must come together, and make one result.
	groupBy string
	from    string
	// rest is the WHERE and ORDER BY clauses.
	rest string
}

// users reads users with their projects.
func (t *tx) users(q userQuery, values ...any) ([]Caller, error) {
	query := "SELECT " + q.groupBy + ", u.id, u.name, u.is_admin, u.disabled, u.credentials_secret, p.id, p.name, " +
		blockReasonColumn + ", EXISTS (SELECT 1 FROM settings WHERE name = '" + settingDrain + "') FROM " + q.from +
		" LEFT JOIN members m ON m.user_id = u.id LEFT JOIN projects p ON p.id = m.project_id " + q.rest
	var row Caller
	var projectID *int64
	var project *string
	var blocked BlockReason
	fields := args{
		&row.foundBy, &row.ID, &row.Name, &row.Admin, &row.Disabled, &row.CredentialsSecret,
		&projectID, &project, &blocked, &row.Drained,
	}
	var all []Caller
	err := t.Each(query, values, fields, func() error {
		if len(all) == 0 || all[len(all)-1].foundBy != row.foundBy {
			row.Projects = []string{}
			row.ProjectIDs = []int64{}
			all = append(all, row)
		}
		if project != nil {
			user := &all[len(all)-1]
			user.Projects = append(user.Projects, *project)
			user.ProjectIDs = append(user.ProjectIDs, *projectID)
			user.Blocked = append(user.Blocked, blocked)
		}
		return nil
	})
	return all, err
}

// Users lists all users by name.
func (d *DB) Users(ctx context.Context) ([]batch.User, error) {
	found, err := valueOf(ctx, d.read, func(t *tx) ([]Caller, error) {
		return t.users(userQuery{groupBy: "u.name", from: "users u", rest: "ORDER BY u.name, p.name"})
	})
	var users []batch.User
	for _, c := range found {
		users = append(users, c.User)
	}
	return users, err
}

// User returns one user.
func (d *DB) User(ctx context.Context, name string) (batch.User, error) {
	found, err := valueOf(ctx, d.read, func(t *tx) ([]Caller, error) {
		return t.users(userQuery{groupBy: "u.name", from: "users u", rest: "WHERE u.name = ? ORDER BY p.name"}, name)
	})
	if err != nil {
		return batch.User{}, err
	}
	if len(found) == 0 {
		return batch.User{}, noSuch("user", name)
	}
	return found[0].User, nil
}

func noSuch(noun, name string) error {
	return batch.Errorf(batch.CodeNotFound, "there is no %s %s", noun, batch.Quote(name))
}

// idOf returns the id of a user or a project, or 0.
func (t *tx) idOf(table, name string) (id int64, err error) {
	_, err = t.One("SELECT id FROM "+table+" WHERE name = ?", args{name}, &id)
	return id, err
}

// requireID is idOf for a noun, "user" or "project", that must exist.
func (t *tx) requireID(noun, name string) (int64, error) {
	id, err := t.idOf(noun+"s", name)
	if err != nil {
		return 0, err
	}
	if id == 0 {
		return 0, noSuch(noun, name)
	}
	return id, nil
}

// insertNamed runs the INSERT of a user or a project, and returns its id.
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
	const query = "INSERT INTO users (name, is_admin, credentials_secret) VALUES (?, ?, ?)"
	id, err := t.insertNamed("user", user.Name, query, user.Name, user.Admin, user.CredentialsSecret)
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
			continue
		}
		if err := t.addMember(projectID, id); err != nil {
			return 0, err
		}
	}
	return id, faults.Err()
}

// ChangeUser applies a change, unless it would leave no administrator.
func (d *DB) ChangeUser(ctx context.Context, name string, change batch.UserChange) error {
	return d.write(ctx, func(t *tx) error {
		const administrators = "SELECT id FROM users WHERE is_admin AND NOT disabled ORDER BY id"
		// The locks keep two administrators from removing each other.
		if _, err := column[int64](t, administrators+t.LockClause(exclusive)); err != nil {
			return err
		}
		id, err := t.requireID("user", name)
		if err != nil {
			return err
		}
		err = t.Exec(`UPDATE users SET is_admin = COALESCE(?, is_admin), disabled = COALESCE(?, disabled),
			credentials_secret = COALESCE(?, credentials_secret) WHERE id = ?`,
			change.Admin, change.Disabled, change.CredentialsSecret, id)
		if err != nil {
			return err
		}
		left, err := column[int64](t, administrators)
		if err != nil {
			return err
		}
		if len(left) == 0 {
			return validate.Invalidf("", "this would leave no administrator; make another one first")
		}
		return t.noteChangedRights(id)
	})
}

// Bootstrap gives an empty database the user admin and the project default, and reports whether it did.
// Only then does it call tokenHash, once and before the commit, so a token is never in force unsaved.
func (d *DB) Bootstrap(ctx context.Context, tokenHash func() ([]byte, error)) (created bool, err error) {
	tokenHash = sync.OnceValues(tokenHash)
	created, err = valueOf(ctx, d.write, func(t *tx) (bool, error) { return t.bootstrap(tokenHash) })
	if own, ok := errors.AsType[tokenHashError](err); ok {
		return false, own.error
	}
	return created, err
}

// tokenHashError keeps the failure of Bootstrap's tokenHash from being reported as the database's.
type tokenHashError struct{ error }

func (t *tx) bootstrap(tokenHash func() ([]byte, error)) (created bool, err error) {
	// Servers that start together wait for each other on this row.
	_, err = t.One("SELECT 1 FROM settings WHERE name = ?"+t.LockClause(exclusive), args{settingDatabaseID}, new(int))
	if err != nil {
		return false, err
	}
	hasUsers, err := t.One("SELECT 1 FROM users LIMIT 1", nil, new(int))
	if err != nil || hasUsers {
		return false, err
	}
	if err := t.createProject(batch.NewProject{Name: DefaultProject}); err != nil {
		return false, err
	}
	id, err := t.createUser(batch.NewUser{Name: "admin", Admin: true, Projects: []string{DefaultProject}})
	if err != nil {
		return false, err
	}
	hash, err := tokenHash()
	if err != nil {
		return false, tokenHashError{err}
	}
	_, err = t.insertToken(id, "first", hash, t.db.now())
	return true, err
}
