-- Conventions
--   Times are Unix milliseconds. Text is kept as bytes, so it compares exactly. Coded columns are
--   explained by the constants in db/codes.go. There are no triggers and no foreign keys.
--   MySQL cannot roll back DDL, so every statement must be safe to run again after a crash.
--
-- Lock order
--   lease, fence, batches, updates, bunches, jobs and edges, counters, projects, request_keys.
--   A transaction may start anywhere in that list. Staging starts at updates, so it never waits for
--   the batch's lock: bunches with their own ids share the update's lock, and everything else that
--   changes the update takes it alone. A committed job changes only under its batch's lock.
--   Only the driver, of which there is one, locks several batches at once.
--
-- Visibility
--   A job's row is written once, with the state that it will have at the commit. It is visible when
--   the update that covers its id is committed, so a commit touches no job.

-- +goose NO TRANSACTION
-- +goose Up

CREATE TABLE IF NOT EXISTS settings (
  name  VARBINARY(64) NOT NULL,
  value BLOB NOT NULL,
  PRIMARY KEY (name)
);

-- A migration that older servers cannot work with raises this to its own number.
INSERT IGNORE INTO settings (name, value) VALUES ('oldest_compatible_schema', '1');

CREATE TABLE IF NOT EXISTS users (
  id                 INT NOT NULL AUTO_INCREMENT,
  name               VARBINARY(100) NOT NULL,
  admin              BOOL NOT NULL,
  disabled           BOOL NOT NULL DEFAULT 0,
  credentials_secret VARBINARY(253) NOT NULL,
  PRIMARY KEY (id),
  UNIQUE KEY users_by_name (name)
);

CREATE TABLE IF NOT EXISTS tokens (
  id         BIGINT NOT NULL AUTO_INCREMENT,
  user_id    INT NOT NULL,
  hash       VARBINARY(32) NOT NULL,
  name       VARBINARY(400) NOT NULL,
  created_at BIGINT NOT NULL,
  revoked_at BIGINT,
  PRIMARY KEY (id),
  UNIQUE KEY tokens_by_hash (hash),
  KEY tokens_by_user (user_id)
);

CREATE TABLE IF NOT EXISTS projects (
  id             INT NOT NULL AUTO_INCREMENT,
  name           VARBINARY(100) NOT NULL,
  status         TINYINT NOT NULL DEFAULT 0,
  retention      BLOB NOT NULL,
  webhook_secret VARBINARY(100) NOT NULL,
  spending_limit DOUBLE,
  cost           DOUBLE NOT NULL DEFAULT 0,          -- of ended attempts, also those of deleted batches
  running_cost   DOUBLE NOT NULL DEFAULT 0,          -- of running attempts so far; overwritten, never added to
  PRIMARY KEY (id),
  UNIQUE KEY projects_by_name (name)
);

CREATE TABLE IF NOT EXISTS members (
  user_id    INT NOT NULL,
  project_id INT NOT NULL,
  PRIMARY KEY (user_id, project_id),
  KEY members_by_project (project_id)
);

CREATE TABLE IF NOT EXISTS grants (
  project_id INT NOT NULL,
  kind       VARBINARY(32) NOT NULL,
  name       VARBINARY(253) NOT NULL,
  PRIMARY KEY (project_id, kind, name)
);

-- Shared by all batches, and never changed or deleted, so servers cache them.
CREATE TABLE IF NOT EXISTS shapes (
  id            INT NOT NULL AUTO_INCREMENT,
  pool          VARBINARY(100) NOT NULL,
  cores_mcpu    BIGINT NOT NULL,
  memory_bytes  BIGINT NOT NULL,
  storage_bytes BIGINT NOT NULL,
  gpu           INT NOT NULL,
  preemptible   BOOL NOT NULL,
  instances     INT NOT NULL,                        -- 0 unless the job is a service
  PRIMARY KEY (id),
  UNIQUE KEY shapes_by_size (memory_bytes, cores_mcpu, storage_bytes, gpu, preemptible, instances, pool)
);

CREATE TABLE IF NOT EXISTS batches (
  id                      BIGINT NOT NULL AUTO_INCREMENT,
  project_id              INT NOT NULL,
  user_id                 INT NOT NULL,
  visibility              TINYINT NOT NULL,
  state                   TINYINT NOT NULL,          -- follows from opening and the counts
  opening                 TINYINT NOT NULL,          -- the state of the first update
  cancelled               BOOL NOT NULL DEFAULT 0,
  halted                  BOOL NOT NULL DEFAULT 0,   -- cancelled for its cost, which stops always_run jobs too
  n_updates               INT NOT NULL,
  reserved_ids            INT NOT NULL,              -- no update holds a higher id, but for an open first one of unknown size
  reserved_groups         INT NOT NULL DEFAULT 0,
  n_pending               INT NOT NULL,
  n_ready                 INT NOT NULL,
  n_running               INT NOT NULL DEFAULT 0,
  n_success               INT NOT NULL DEFAULT 0,
  n_failed                INT NOT NULL DEFAULT 0,
  n_error                 INT NOT NULL DEFAULT 0,
  n_cancelled             INT NOT NULL DEFAULT 0,
  priority                TINYINT NOT NULL,
  max_running             INT,
  cancel_after_n_failures INT,
  cost                    DOUBLE NOT NULL DEFAULT 0,
  running_cost            DOUBLE NOT NULL DEFAULT 0,
  mcpu_ms                 BIGINT NOT NULL DEFAULT 0,
  last_serial             BIGINT NOT NULL DEFAULT 1, -- of its events
  version                 BIGINT NOT NULL DEFAULT 1,
  created_at              BIGINT NOT NULL,
  committed_at            BIGINT,
  ended_at                BIGINT,
  create_key              VARBINARY(32),             -- in request_keys, under batch 0
  client_token            BLOB,                      -- for protocols that read their token back
  callback                BLOB,
  name                    MEDIUMBLOB,
  attributes              LONGBLOB,
  PRIMARY KEY (id),
  KEY batches_by_state (visibility, state, id),
  KEY batches_by_project (project_id, visibility, state, id),
  KEY batches_by_user (user_id, visibility, state, id)
);

-- All that stays of a deleted batch: enough to answer a repeated delete.
CREATE TABLE IF NOT EXISTS deleted_batches (
  id         BIGINT NOT NULL,
  project_id INT NOT NULL,
  PRIMARY KEY (id)
);

-- Batches with work for the background: jobs to cancel, or rows to remove.
CREATE TABLE IF NOT EXISTS chores (
  batch_id BIGINT NOT NULL,
  PRIMARY KEY (batch_id)
);

CREATE TABLE IF NOT EXISTS updates (
  batch_id       BIGINT NOT NULL,
  update_id      INT NOT NULL,
  state          TINYINT NOT NULL,
  discarded_for  TINYINT NOT NULL DEFAULT 0,
  id_source      TINYINT NOT NULL,
  start_job_id   INT NOT NULL,
  n_jobs         INT,                                -- NULL only in an open first update; may be 0
  start_group_id INT NOT NULL DEFAULT 1,
  n_groups       INT NOT NULL DEFAULT 0,
  created_at     BIGINT NOT NULL,
  PRIMARY KEY (batch_id, update_id),
  KEY updates_by_state (state, batch_id)
);

-- One row, and one object, for each request that brought jobs. Their id ranges never overlap.
CREATE TABLE IF NOT EXISTS bunches (
  batch_id        BIGINT NOT NULL,
  start_job_id    INT NOT NULL,
  n_jobs          INT NOT NULL,
  update_id       INT NOT NULL,
  state           TINYINT NOT NULL,
  touched_at      BIGINT NOT NULL,
  object_name     VARBINARY(64) NOT NULL,
  digest          VARBINARY(32) NOT NULL,
  lowest_parent   INT,
  outside_parents LONGBLOB,                          -- packed ids: the parents that have a row in edges for this bunch
  PRIMARY KEY (batch_id, start_job_id),
  KEY bunches_by_object (object_name)
);

CREATE TABLE IF NOT EXISTS jobs (
  batch_id          BIGINT NOT NULL,
  job_id            INT NOT NULL,
  state             TINYINT NOT NULL,
  priority          TINYINT NOT NULL DEFAULT 0,
  always_run        BOOL NOT NULL DEFAULT 0,
  parent_failed     BOOL NOT NULL DEFAULT 0,
  n_pending_parents INT NOT NULL,
  shape_id          INT NOT NULL,
  group_id          INT NOT NULL DEFAULT 0,
  n_attempts        INT NOT NULL DEFAULT 0,
  version           INT NOT NULL DEFAULT 1,
  attempts_before   INT,                             -- those before the last rerun, which do not count against retry
  -- When its running attempt began, or a retry's earliest time. A NULL would make the row grow, and its page split, as the job starts.
  since             BIGINT NOT NULL DEFAULT 0,
  name              MEDIUMBLOB,
  attributes        LONGBLOB,
  children          LONGBLOB,                        -- packed ids: its children in the same bunch
  PRIMARY KEY (batch_id, job_id),
  KEY jobs_by_state (batch_id, state, priority DESC, job_id)
);

-- A parent's children in one other bunch.
CREATE TABLE IF NOT EXISTS edges (
  batch_id    BIGINT NOT NULL,
  parent_id   INT NOT NULL,
  bunch_start INT NOT NULL,
  children    LONGBLOB NOT NULL,
  PRIMARY KEY (batch_id, parent_id, bunch_start)
);

-- Children that have yet to be told that a parent ended, because there were too many for one transaction.
CREATE TABLE IF NOT EXISTS deferred_credits (
  batch_id BIGINT NOT NULL,
  credits  LONGBLOB NOT NULL,                        -- three varints for each range: first id, length, 1 if the parent failed
  PRIMARY KEY (batch_id)
);

-- What an open update holds. Parallel bunches add to random shards; the commit sums and removes them.
CREATE TABLE IF NOT EXISTS staging_counters (
  batch_id               BIGINT NOT NULL,
  update_id              INT NOT NULL,
  group_id               INT NOT NULL,
  pool                   VARBINARY(100) NOT NULL,
  shard                  TINYINT NOT NULL,
  n_jobs                 BIGINT NOT NULL,
  n_ready                BIGINT NOT NULL,
  ready_mcpu             BIGINT NOT NULL,
  n_ready_cancellable    BIGINT NOT NULL,
  ready_cancellable_mcpu BIGINT NOT NULL,
  n_linked               BIGINT NOT NULL,            -- above 0 if any bunch has a parent in an earlier update
  PRIMARY KEY (batch_id, update_id, group_id, pool, shard)
);

-- The same for a batch's committed jobs.
CREATE TABLE IF NOT EXISTS batch_counters (
  batch_id               BIGINT NOT NULL,
  group_id               INT NOT NULL,
  pool                   VARBINARY(100) NOT NULL,
  n_jobs                 BIGINT NOT NULL,
  n_ready                BIGINT NOT NULL,
  ready_mcpu             BIGINT NOT NULL,
  n_ready_cancellable    BIGINT NOT NULL,
  ready_cancellable_mcpu BIGINT NOT NULL,
  PRIMARY KEY (batch_id, group_id, pool)
);

-- Idempotency keys. batch_id is 0 for a path that is not under a batch.
CREATE TABLE IF NOT EXISTS request_keys (
  batch_id BIGINT NOT NULL,
  hash     VARBINARY(32) NOT NULL,                   -- of the user, the path and the key
  digest   VARBINARY(32) NOT NULL,                   -- of the request's content
  receipt  BLOB NOT NULL,
  PRIMARY KEY (batch_id, hash)
);

-- Objects whose rows are gone, kept until no backup can refer to them.
CREATE TABLE IF NOT EXISTS released_objects (
  object_name VARBINARY(64) NOT NULL,
  released_at BIGINT NOT NULL,
  PRIMARY KEY (object_name)
);

-- Nested subsets of a batch's jobs. Group 0 is the batch itself and has no row. Counts include descendants.
CREATE TABLE IF NOT EXISTS job_groups (
  batch_id                BIGINT NOT NULL,
  group_id                INT NOT NULL,
  parent_id               INT NOT NULL,
  update_id               INT NOT NULL,
  depth                   TINYINT NOT NULL,
  committed               BOOL NOT NULL,
  cancelled               BOOL NOT NULL DEFAULT 0,
  n_jobs                  INT NOT NULL DEFAULT 0,
  n_success               INT NOT NULL DEFAULT 0,
  n_failed                INT NOT NULL DEFAULT 0,
  n_cancelled             INT NOT NULL DEFAULT 0,
  cancel_after_n_failures INT,
  cost                    DOUBLE NOT NULL DEFAULT 0,
  created_at              BIGINT NOT NULL,
  ended_at                BIGINT,
  callback                BLOB,
  name                    MEDIUMBLOB,
  attributes              LONGBLOB,
  PRIMARY KEY (batch_id, group_id),
  KEY job_groups_by_parent (batch_id, parent_id, group_id)
);

-- An ended run of a job, or of one instance of a service. A running attempt is recorded in its
-- job's row alone, which spares every job a write.
CREATE TABLE IF NOT EXISTS attempts (
  batch_id   BIGINT NOT NULL,
  job_id     INT NOT NULL,
  instance   INT NOT NULL,
  attempt    INT NOT NULL,
  outcome    TINYINT NOT NULL,
  shape_id   INT NOT NULL,
  caveats    INT NOT NULL,
  exit_code  INT,
  started_at BIGINT NOT NULL,
  ended_at   BIGINT NOT NULL,
  cost       DOUBLE NOT NULL,
  peak_bytes BIGINT,
  cpu_ms     BIGINT,
  message    MEDIUMBLOB,
  PRIMARY KEY (batch_id, job_id, instance, attempt)
);

-- A spec that stands in for the one in the job's bunch, from this version of the job on. An empty
-- object_name, which a rollback can leave, means the bunch's again.
CREATE TABLE IF NOT EXISTS replaced_specs (
  batch_id    BIGINT NOT NULL,
  job_id      INT NOT NULL,
  version     INT NOT NULL,
  object_name VARBINARY(64) NOT NULL,
  PRIMARY KEY (batch_id, job_id, version),
  KEY replaced_specs_by_object (object_name)
);

-- One row. Whoever holds it is the driver.
CREATE TABLE IF NOT EXISTS lease (
  id         INT NOT NULL,
  holder     VARBINARY(100) NOT NULL,
  epoch      BIGINT NOT NULL,
  renewed_at BIGINT NOT NULL,
  expires_at BIGINT NOT NULL,
  caveats    INT NOT NULL,                           -- of the holder's executor
  PRIMARY KEY (id)
);

INSERT IGNORE INTO lease (id, holder, epoch, renewed_at, expires_at, caveats) VALUES (1, '', 0, 0, 0, 0);

-- The lease's epoch again, which the driver locks in every transaction. It is a row of its own so
-- that a long transaction does not hold up the renewal of the lease.
CREATE TABLE IF NOT EXISTS fence (
  id    INT NOT NULL,
  epoch BIGINT NOT NULL,
  PRIMARY KEY (id)
);

INSERT IGNORE INTO fence (id, epoch) VALUES (1, 0);

-- Batches that someone other than the driver has changed since it last looked.
CREATE TABLE IF NOT EXISTS wakeups (
  batch_id BIGINT NOT NULL,
  PRIMARY KEY (batch_id)
);

-- When back-offs end. A row whose job has moved on, or is gone, is dropped when it falls due.
CREATE TABLE IF NOT EXISTS retries (
  due_at   BIGINT NOT NULL,
  batch_id BIGINT NOT NULL,
  job_id   INT NOT NULL,
  PRIMARY KEY (due_at, batch_id, job_id)
);

-- One for each transaction that changed a batch. Serials are taken under the batch's lock, so
-- they commit in order and have no gaps.
CREATE TABLE IF NOT EXISTS events (
  batch_id BIGINT NOT NULL,
  serial   BIGINT NOT NULL,
  event    LONGBLOB NOT NULL,                        -- JSON
  PRIMARY KEY (batch_id, serial)
);

-- Who did what to a batch, and why. Rows are never changed.
CREATE TABLE IF NOT EXISTS trail (
  batch_id BIGINT NOT NULL,
  serial   BIGINT NOT NULL,                          -- of the event that went with it
  entry    LONGBLOB NOT NULL,                        -- JSON
  PRIMARY KEY (batch_id, serial)
);

-- Callbacks that have yet to be delivered.
CREATE TABLE IF NOT EXISTS webhooks (
  batch_id BIGINT NOT NULL,
  serial   BIGINT NOT NULL,
  group_id INT NOT NULL,
  due_at   BIGINT NOT NULL,
  tries    INT NOT NULL,
  payload  LONGBLOB NOT NULL,
  PRIMARY KEY (batch_id, serial, group_id),
  KEY webhooks_by_time (due_at)
);

-- A batch's files and its attempts' logs, each a row of consecutive objects. A project's files
-- have the negative of its id as batch_id.
CREATE TABLE IF NOT EXISTS file_parts (
  batch_id    BIGINT NOT NULL,
  kind        TINYINT NOT NULL,
  path        VARBINARY(1024) NOT NULL,
  start       BIGINT NOT NULL,
  size        INT NOT NULL,
  checksum    BIGINT NOT NULL,                       -- CRC32C
  executable  BOOL NOT NULL,
  written_at  BIGINT NOT NULL,
  object_name VARBINARY(64) NOT NULL,
  PRIMARY KEY (batch_id, kind, path, start),
  KEY file_parts_by_object (object_name)
);

-- The end of a running attempt's log that is not yet an object, so that any server can show it.
CREATE TABLE IF NOT EXISTS log_tails (
  batch_id BIGINT NOT NULL,
  path     VARBINARY(64) NOT NULL,
  start    BIGINT NOT NULL,
  bytes    MEDIUMBLOB NOT NULL,
  PRIMARY KEY (batch_id, path, start)
);

-- Why a running attempt's command has not started. A row of an earlier attempt means nothing.
CREATE TABLE IF NOT EXISTS waits (
  batch_id BIGINT NOT NULL,
  job_id   INT NOT NULL,
  attempt  INT NOT NULL,
  detail   BLOB NOT NULL,
  PRIMARY KEY (batch_id, job_id)
);

-- The instances and the latest rollout of a service that has started. Changed under the batch's lock.
CREATE TABLE IF NOT EXISTS services (
  batch_id BIGINT NOT NULL,
  job_id   INT NOT NULL,
  state    LONGBLOB NOT NULL,                        -- JSON
  PRIMARY KEY (batch_id, job_id)
);

-- How long a project's jobs of one name have run, for capacity planning.
CREATE TABLE IF NOT EXISTS runtimes (
  project_id INT NOT NULL,
  name_hash  BIGINT NOT NULL,
  n_runs     BIGINT NOT NULL,
  total_ms   BIGINT NOT NULL,
  touched_at BIGINT NOT NULL,
  PRIMARY KEY (project_id, name_hash)
);

-- Browsers that are signed in to the dashboard. A session lasts no longer than its token.
CREATE TABLE IF NOT EXISTS sessions (
  hash       VARBINARY(32) NOT NULL,
  token_id   BIGINT NOT NULL,
  expires_at BIGINT NOT NULL,
  PRIMARY KEY (hash)
);
