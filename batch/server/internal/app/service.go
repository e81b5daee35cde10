// Package app is what a caller can do with Sheaf, with the permission checks, over the database
// and the object store. Its errors are all *batch.Error.
package app

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/address"
	"example.com/sheaf/batch/rules/sizing"
	"example.com/sheaf/batch/rules/validate"
	"example.com/sheaf/batch/server/internal/attemptio"
	"example.com/sheaf/batch/server/internal/capacityplan"
	"example.com/sheaf/db"
	"example.com/sheaf/specstore"
)

// Config is a service's settings. docs/operating.md explains each.
type Config struct {
	Limits batch.Limits
	Pools  sizing.Pools
	// InFlightBytes bounds the requests that are being handled at one time.
	InFlightBytes int64
	// AdmissionWait is how long a request queues for its share of InFlightBytes.
	AdmissionWait time.Duration
	// SpillDir is where logs wait for the store once memory is used up. "" is the system's temporary folder.
	SpillDir string

	// BackupWindow is how long an object is kept after the last row has stopped pointing at it.
	BackupWindow time.Duration
	// Callbacks says where callbacks may go.
	Callbacks address.Rules

	// PlanInterval is how often the driver works out how many workers the queue needs.
	PlanInterval time.Duration
}

// Refusals adds a fault for each part of a spec that an executor cannot honour. admin is true if
// the job is an administrator's.
type Refusals func(spec *batch.Spec, admin bool, faults *validate.Faults)

// DefaultConfig is the settings of a server with no config file.
func DefaultConfig() Config {
	return Config{
		Limits:        batch.DefaultLimits(),
		Pools:         sizing.DefaultPools(),
		InFlightBytes: 128 << 20,
		AdmissionWait: 5 * time.Second,
		BackupWindow:  7 * 24 * time.Hour,
		PlanInterval:  capacityplan.DefaultInterval,
	}
}

// App is safe for concurrent use. Any number may share one database and one store.
type App struct {
	db       *db.DB
	store    *attemptio.Store
	config   Config
	log      *slog.Logger
	executor *executor.Info
	refusals Refusals

	admission *admission
	readSlots sync.Map // user id to a channel with one element for each read under way
	keyLocks  keyedLocks
}

// New returns a service over a migrated database. Its clock is the database's Now.
func New(ctx context.Context, database *db.DB, objects specstore.Store, config Config, log *slog.Logger) (*App, error) {
	store, err := attemptio.New(ctx, database, objects, attemptio.Config{
		FileBytes:    config.Limits.FileBytes,
		LogBytes:     config.Limits.LogBytes,
		SpillDir:     config.SpillDir,
		BackupWindow: config.BackupWindow,
	}, log)
	if err != nil {
		return nil, err
	}
	return &App{
		db: database, store: store, config: config, log: log,
		admission: newAdmission(config.InFlightBytes, config.AdmissionWait),
	}, nil
}

// DatabaseID tells this installation from others that share a store or a cluster.
func (s *App) DatabaseID() string { return s.store.DatabaseID() }

// Store returns the server's one store of specs, logs and files, which the driver and housekeeping
// share. It checks no permissions, so it is not for answering requests.
func (s *App) Store() *attemptio.Store { return s.store }

// Limits returns the limits on a request.
func (s *App) Limits() batch.Limits { return s.config.Limits }

// Caller is the authenticated user behind one request.
type Caller struct {
	batch.User
	id int64
	// projectIDs and bars go with User.Projects.
	projectIDs []int64
	blocked    []db.BlockReason
	// drained is whether the queue was drained when the caller was read.
	drained bool
	token   string
	// client and reason are set by Explain.
	client, reason string
}

func newCaller(user *db.Caller, token string) *Caller {
	return &Caller{
		User:       user.User,
		id:         user.ID,
		projectIDs: user.ProjectIDs,
		blocked:    user.Blocked,
		drained:    user.Drained,
		token:      token,
	}
}

func (c *Caller) sees(projectID int64) bool {
	return c.Admin || slices.Contains(c.projectIDs, projectID)
}

// scope is the ids of the projects that the caller sees, or nil for all.
func (c *Caller) scope() []int64 {
	if c.Admin {
		return nil
	}
	return c.projectIDs
}

func (c *Caller) requireAdmin() error {
	if !c.Admin {
		return batch.Errorf(batch.CodeForbidden, "only an administrator may do this")
	}
	return nil
}

// asMember checks that the batch is in one of the caller's projects.
func (s *App) asMember(ctx context.Context, c *Caller, batchID int64) (db.Owner, error) {
	owner, err := s.db.Owner(ctx, batchID)
	if err == nil && (owner.Deleted || !c.sees(owner.ProjectID)) {
		err = db.NoBatch(batchID)
	}
	return owner, err
}

// asOwner makes no exception for administrators, because a batch's jobs run with its owner's credentials.
func (s *App) asOwner(ctx context.Context, c *Caller, batchID int64) (db.Owner, error) {
	owner, err := s.asMember(ctx, c, batchID)
	if err == nil && owner.UserID != c.id {
		err = batch.Errorf(batch.CodeForbidden, "only the owner of batch %d may do this, because its jobs run with the owner's credentials", batchID)
	}
	return owner, err
}

// project returns a project that the caller sees, or one whose ProjectID is 0.
func (s *App) project(ctx context.Context, c *Caller, name string) (p db.Owner, err error) {
	p.Project = name
	if i := slices.Index(c.Projects, name); i >= 0 {
		p.ProjectID, p.Blocked = c.projectIDs[i], c.blocked[i]
	} else if c.Admin {
		p.ProjectID, p.Blocked, err = s.db.ProjectID(ctx, name)
	}
	return p, err
}

// Explain says which program the caller is using, and why the caller makes this request. The
// request's writes enter the reason trail with both.
func (c *Caller) Explain(client, reason string) {
	c.client = client
	c.reason = reason
}

func (c *Caller) actor() db.Actor {
	return db.Actor{User: c.Name, Client: c.client, Reason: c.reason}
}

// Pools returns the pools that one of the caller's projects may use.
func (s *App) Pools(c *Caller) sizing.Pools {
	return slices.DeleteFunc(slices.Clone(s.config.Pools), func(p batch.Pool) bool {
		return !c.Admin && len(p.Projects) > 0 && !slices.ContainsFunc(c.Projects, func(project string) bool { return sizing.IsOpenTo(p, project) })
	})
}
