-- The tables of ../mysql/00001_schema.sql, which explains them. Identifiers are TEXT and users'
-- labels are BLOB; both compare exactly. There are no row locks: one writer runs at a time.

-- +goose Up

CREATE TABLE settings (
  name  TEXT NOT NULL,
  value TEXT NOT NULL,
  PRIMARY KEY (name)
) STRICT, WITHOUT ROWID;

INSERT INTO settings (name, value) VALUES ('oldest_compatible_schema', '1');

CREATE TABLE users (
  id                 INTEGER PRIMARY KEY AUTOINCREMENT,
  name               TEXT NOT NULL,
  admin              INTEGER NOT NULL,
  disabled           INTEGER NOT NULL DEFAULT 0,
  credentials_secret TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX users_by_name ON users (name);

CREATE TABLE tokens (
  id         INTEGER PRIMARY KEY AUTOINCREMENT,
  user_id    INTEGER NOT NULL,
  hash       BLOB NOT NULL,
  name       TEXT NOT NULL,
  created_at INTEGER NOT NULL,
  revoked_at INTEGER
) STRICT;
CREATE UNIQUE INDEX tokens_by_hash ON tokens (hash);
CREATE INDEX tokens_by_user ON tokens (user_id);

CREATE TABLE projects (
  id             INTEGER PRIMARY KEY AUTOINCREMENT,
  name           TEXT NOT NULL,
  status         INTEGER NOT NULL DEFAULT 0,
  retention      TEXT NOT NULL,
  webhook_secret TEXT NOT NULL,
  spending_limit REAL,
  cost           REAL NOT NULL DEFAULT 0,
  running_cost   REAL NOT NULL DEFAULT 0
) STRICT;
CREATE UNIQUE INDEX projects_by_name ON projects (name);

CREATE TABLE members (
  user_id    INTEGER NOT NULL,
  project_id INTEGER NOT NULL,
  PRIMARY KEY (user_id, project_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX members_by_project ON members (project_id);

CREATE TABLE grants (
  project_id INTEGER NOT NULL,
  kind       TEXT NOT NULL,
  name       TEXT NOT NULL,
  PRIMARY KEY (project_id, kind, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE shapes (
  id            INTEGER PRIMARY KEY AUTOINCREMENT,
  pool          TEXT NOT NULL,
  cores_mcpu    INTEGER NOT NULL,
  memory_bytes  INTEGER NOT NULL,
  storage_bytes INTEGER NOT NULL,
  gpu           INTEGER NOT NULL,
  preemptible   INTEGER NOT NULL,
  instances     INTEGER NOT NULL
) STRICT;
CREATE UNIQUE INDEX shapes_by_size ON shapes (memory_bytes, cores_mcpu, storage_bytes, gpu, preemptible, instances, pool);

CREATE TABLE batches (
  id                      INTEGER PRIMARY KEY AUTOINCREMENT,
  project_id              INTEGER NOT NULL,
  user_id                 INTEGER NOT NULL,
  visibility              INTEGER NOT NULL,
  state                   INTEGER NOT NULL,
  opening                 INTEGER NOT NULL,
  cancelled               INTEGER NOT NULL DEFAULT 0,
  halted                  INTEGER NOT NULL DEFAULT 0,
  n_updates               INTEGER NOT NULL,
  reserved_ids            INTEGER NOT NULL,
  reserved_groups         INTEGER NOT NULL DEFAULT 0,
  n_pending               INTEGER NOT NULL,
  n_ready                 INTEGER NOT NULL,
  n_running               INTEGER NOT NULL DEFAULT 0,
  n_success               INTEGER NOT NULL DEFAULT 0,
  n_failed                INTEGER NOT NULL DEFAULT 0,
  n_error                 INTEGER NOT NULL DEFAULT 0,
  n_cancelled             INTEGER NOT NULL DEFAULT 0,
  priority                INTEGER NOT NULL,
  max_running             INTEGER,
  cancel_after_n_failures INTEGER,
  cost                    REAL NOT NULL DEFAULT 0,
  running_cost            REAL NOT NULL DEFAULT 0,
  mcpu_ms                 INTEGER NOT NULL DEFAULT 0,
  last_serial             INTEGER NOT NULL DEFAULT 1,
  version                 INTEGER NOT NULL DEFAULT 1,
  created_at              INTEGER NOT NULL,
  committed_at            INTEGER,
  ended_at                INTEGER,
  create_key              BLOB,
  client_token            TEXT,
  callback                TEXT,
  name                    BLOB,
  attributes              BLOB
) STRICT;
CREATE INDEX batches_by_state ON batches (visibility, state, id);
CREATE INDEX batches_by_project ON batches (project_id, visibility, state, id);
CREATE INDEX batches_by_user ON batches (user_id, visibility, state, id);

CREATE TABLE deleted_batches (
  id         INTEGER NOT NULL,
  project_id INTEGER NOT NULL,
  PRIMARY KEY (id)
) STRICT, WITHOUT ROWID;

CREATE TABLE chores (
  batch_id INTEGER NOT NULL,
  PRIMARY KEY (batch_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE updates (
  batch_id       INTEGER NOT NULL,
  update_id      INTEGER NOT NULL,
  state          INTEGER NOT NULL,
  discarded_for  INTEGER NOT NULL DEFAULT 0,
  id_source      INTEGER NOT NULL,
  start_job_id   INTEGER NOT NULL,
  n_jobs         INTEGER,
  start_group_id INTEGER NOT NULL DEFAULT 1,
  n_groups       INTEGER NOT NULL DEFAULT 0,
  created_at     INTEGER NOT NULL,
  PRIMARY KEY (batch_id, update_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX updates_by_state ON updates (state, batch_id);

CREATE TABLE bunches (
  batch_id        INTEGER NOT NULL,
  start_job_id    INTEGER NOT NULL,
  n_jobs          INTEGER NOT NULL,
  update_id       INTEGER NOT NULL,
  state           INTEGER NOT NULL,
  touched_at      INTEGER NOT NULL,
  object_name     TEXT NOT NULL,
  digest          BLOB NOT NULL,
  lowest_parent   INTEGER,
  outside_parents BLOB,
  PRIMARY KEY (batch_id, start_job_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX bunches_by_object ON bunches (object_name);

CREATE TABLE jobs (
  batch_id          INTEGER NOT NULL,
  job_id            INTEGER NOT NULL,
  state             INTEGER NOT NULL,
  priority          INTEGER NOT NULL DEFAULT 0,
  always_run        INTEGER NOT NULL DEFAULT 0,
  parent_failed     INTEGER NOT NULL DEFAULT 0,
  n_pending_parents INTEGER NOT NULL,
  shape_id          INTEGER NOT NULL,
  group_id          INTEGER NOT NULL DEFAULT 0,
  n_attempts        INTEGER NOT NULL DEFAULT 0,
  version           INTEGER NOT NULL DEFAULT 1,
  attempts_before   INTEGER,
  since             INTEGER NOT NULL DEFAULT 0,
  name              BLOB,
  attributes        BLOB,
  children          BLOB,
  PRIMARY KEY (batch_id, job_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX jobs_by_state ON jobs (batch_id, state, priority DESC, job_id);

CREATE TABLE edges (
  batch_id    INTEGER NOT NULL,
  parent_id   INTEGER NOT NULL,
  bunch_start INTEGER NOT NULL,
  children    BLOB NOT NULL,
  PRIMARY KEY (batch_id, parent_id, bunch_start)
) STRICT, WITHOUT ROWID;

CREATE TABLE deferred_credits (
  batch_id INTEGER NOT NULL,
  credits  BLOB NOT NULL,
  PRIMARY KEY (batch_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE staging_counters (
  batch_id               INTEGER NOT NULL,
  update_id              INTEGER NOT NULL,
  group_id               INTEGER NOT NULL,
  pool                   TEXT NOT NULL,
  shard                  INTEGER NOT NULL,
  n_jobs                 INTEGER NOT NULL,
  n_ready                INTEGER NOT NULL,
  ready_mcpu             INTEGER NOT NULL,
  n_ready_cancellable    INTEGER NOT NULL,
  ready_cancellable_mcpu INTEGER NOT NULL,
  n_linked               INTEGER NOT NULL,
  PRIMARY KEY (batch_id, update_id, group_id, pool, shard)
) STRICT, WITHOUT ROWID;

CREATE TABLE batch_counters (
  batch_id               INTEGER NOT NULL,
  group_id               INTEGER NOT NULL,
  pool                   TEXT NOT NULL,
  n_jobs                 INTEGER NOT NULL,
  n_ready                INTEGER NOT NULL,
  ready_mcpu             INTEGER NOT NULL,
  n_ready_cancellable    INTEGER NOT NULL,
  ready_cancellable_mcpu INTEGER NOT NULL,
  PRIMARY KEY (batch_id, group_id, pool)
) STRICT, WITHOUT ROWID;

CREATE TABLE request_keys (
  batch_id INTEGER NOT NULL,
  hash     BLOB NOT NULL,
  digest   BLOB NOT NULL,
  receipt  TEXT NOT NULL,
  PRIMARY KEY (batch_id, hash)
) STRICT, WITHOUT ROWID;

CREATE TABLE released_objects (
  object_name TEXT NOT NULL,
  released_at INTEGER NOT NULL,
  PRIMARY KEY (object_name)
) STRICT, WITHOUT ROWID;

CREATE TABLE job_groups (
  batch_id                INTEGER NOT NULL,
  group_id                INTEGER NOT NULL,
  parent_id               INTEGER NOT NULL,
  update_id               INTEGER NOT NULL,
  depth                   INTEGER NOT NULL,
  committed               INTEGER NOT NULL,
  cancelled               INTEGER NOT NULL DEFAULT 0,
  n_jobs                  INTEGER NOT NULL DEFAULT 0,
  n_success               INTEGER NOT NULL DEFAULT 0,
  n_failed                INTEGER NOT NULL DEFAULT 0,
  n_cancelled             INTEGER NOT NULL DEFAULT 0,
  cancel_after_n_failures INTEGER,
  cost                    REAL NOT NULL DEFAULT 0,
  created_at              INTEGER NOT NULL,
  ended_at                INTEGER,
  callback                TEXT,
  name                    BLOB,
  attributes              BLOB,
  PRIMARY KEY (batch_id, group_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX job_groups_by_parent ON job_groups (batch_id, parent_id, group_id);

CREATE TABLE attempts (
  batch_id   INTEGER NOT NULL,
  job_id     INTEGER NOT NULL,
  instance   INTEGER NOT NULL,
  attempt    INTEGER NOT NULL,
  outcome    INTEGER NOT NULL,
  shape_id   INTEGER NOT NULL,
  caveats    INTEGER NOT NULL,
  exit_code  INTEGER,
  started_at INTEGER NOT NULL,
  ended_at   INTEGER NOT NULL,
  cost       REAL NOT NULL,
  peak_bytes INTEGER,
  cpu_ms     INTEGER,
  message    BLOB,
  PRIMARY KEY (batch_id, job_id, instance, attempt)
) STRICT, WITHOUT ROWID;

CREATE TABLE replaced_specs (
  batch_id    INTEGER NOT NULL,
  job_id      INTEGER NOT NULL,
  version     INTEGER NOT NULL,
  object_name TEXT NOT NULL,
  PRIMARY KEY (batch_id, job_id, version)
) STRICT, WITHOUT ROWID;
CREATE INDEX replaced_specs_by_object ON replaced_specs (object_name);

CREATE TABLE lease (
  id         INTEGER NOT NULL,
  holder     TEXT NOT NULL,
  epoch      INTEGER NOT NULL,
  renewed_at INTEGER NOT NULL,
  expires_at INTEGER NOT NULL,
  caveats    INTEGER NOT NULL,
  PRIMARY KEY (id)
) STRICT, WITHOUT ROWID;

INSERT INTO lease (id, holder, epoch, renewed_at, expires_at, caveats) VALUES (1, '', 0, 0, 0, 0);

CREATE TABLE fence (
  id    INTEGER NOT NULL,
  epoch INTEGER NOT NULL,
  PRIMARY KEY (id)
) STRICT, WITHOUT ROWID;

INSERT INTO fence (id, epoch) VALUES (1, 0);

CREATE TABLE wakeups (
  batch_id INTEGER NOT NULL,
  PRIMARY KEY (batch_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE retries (
  due_at   INTEGER NOT NULL,
  batch_id INTEGER NOT NULL,
  job_id   INTEGER NOT NULL,
  PRIMARY KEY (due_at, batch_id, job_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE events (
  batch_id INTEGER NOT NULL,
  serial   INTEGER NOT NULL,
  event    BLOB NOT NULL,
  PRIMARY KEY (batch_id, serial)
) STRICT, WITHOUT ROWID;

CREATE TABLE trail (
  batch_id INTEGER NOT NULL,
  serial   INTEGER NOT NULL,
  entry    BLOB NOT NULL,
  PRIMARY KEY (batch_id, serial)
) STRICT, WITHOUT ROWID;

CREATE TABLE webhooks (
  batch_id INTEGER NOT NULL,
  serial   INTEGER NOT NULL,
  group_id INTEGER NOT NULL,
  due_at   INTEGER NOT NULL,
  tries    INTEGER NOT NULL,
  payload  BLOB NOT NULL,
  PRIMARY KEY (batch_id, serial, group_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX webhooks_by_time ON webhooks (due_at);

CREATE TABLE file_parts (
  batch_id    INTEGER NOT NULL,
  kind        INTEGER NOT NULL,
  path        TEXT NOT NULL,
  start       INTEGER NOT NULL,
  size        INTEGER NOT NULL,
  checksum    INTEGER NOT NULL,
  executable  INTEGER NOT NULL,
  written_at  INTEGER NOT NULL,
  object_name TEXT NOT NULL,
  PRIMARY KEY (batch_id, kind, path, start)
) STRICT, WITHOUT ROWID;
CREATE INDEX file_parts_by_object ON file_parts (object_name);

CREATE TABLE log_tails (
  batch_id INTEGER NOT NULL,
  path     TEXT NOT NULL,
  start    INTEGER NOT NULL,
  bytes    BLOB NOT NULL,
  PRIMARY KEY (batch_id, path, start)
) STRICT, WITHOUT ROWID;

CREATE TABLE waits (
  batch_id INTEGER NOT NULL,
  job_id   INTEGER NOT NULL,
  attempt  INTEGER NOT NULL,
  detail   BLOB NOT NULL,
  PRIMARY KEY (batch_id, job_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE services (
  batch_id INTEGER NOT NULL,
  job_id   INTEGER NOT NULL,
  state    BLOB NOT NULL,
  PRIMARY KEY (batch_id, job_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE runtimes (
  project_id INTEGER NOT NULL,
  name_hash  INTEGER NOT NULL,
  n_runs     INTEGER NOT NULL,
  total_ms   INTEGER NOT NULL,
  touched_at INTEGER NOT NULL,
  PRIMARY KEY (project_id, name_hash)
) STRICT, WITHOUT ROWID;

CREATE TABLE sessions (
  hash       BLOB NOT NULL,
  token_id   INTEGER NOT NULL,
  expires_at INTEGER NOT NULL,
  PRIMARY KEY (hash)
) STRICT, WITHOUT ROWID;
