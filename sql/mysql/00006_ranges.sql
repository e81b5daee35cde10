-- An older server would misread a row that stands for several jobs, so oldest_compatible_schema rises.

-- +goose NO TRANSACTION
-- +goose Up

-- A server from before schema 6 checks the schema only when it starts. The first statements disable one that is
-- still running. They leave settings readable, where one that starts afresh learns that the schema is too new.

-- It does no housekeeping and sends no callbacks while there is a row 'paused'. A real pause moves to a new name.
INSERT IGNORE INTO settings (name, value)
  SELECT 'background_paused', value FROM settings WHERE name = 'paused' AND value = '1';
REPLACE INTO settings (name, value) VALUES ('paused', 'for servers from before schema 6');

-- It reads users.admin for each request. It now fails to read a boolean there, and logs the text that it found.
SET @change = IF(
  EXISTS (SELECT 1 FROM information_schema.columns
          WHERE table_schema = DATABASE() AND table_name = 'users' AND column_name = 'is_admin'),
  'DO 0',
  'ALTER TABLE users RENAME COLUMN admin TO is_admin,
     ADD COLUMN admin VARBINARY(100) NOT NULL DEFAULT ''the database is too new for this program: upgrade Sheaf''');
PREPARE disable_older FROM @change;
EXECUTE disable_older;

-- It names lease.caveats to take the lease, but not to renew it.
SET @change = IF(
  EXISTS (SELECT 1 FROM information_schema.columns
          WHERE table_schema = DATABASE() AND table_name = 'lease' AND column_name = 'holder_caveats'),
  'DO 0',
  'ALTER TABLE lease RENAME COLUMN caveats TO holder_caveats');
PREPARE disable_older FROM @change;
EXECUTE disable_older;

DEALLOCATE PREPARE disable_older;

-- A new epoch tells a driver that it is deposed, so it kills its local jobs and leaves its pods to the next one. On
-- SQLite an error would not. The holder stays, so that the next driver first waits out the lease.
UPDATE lease SET epoch = epoch + 1 WHERE holder <> '';
UPDATE fence SET epoch = (SELECT epoch FROM lease);

-- A row of jobs now stands for the ids from last_id - n_before to last_id, so every existing row is a range of one.
-- children is packed from each job's own id, and shared_children from 0; see docs/storage-format.md. The rename also
-- makes an older server's statements on jobs fail. Neither change copies the table.
SET @change = IF(
  EXISTS (SELECT 1 FROM information_schema.columns
          WHERE table_schema = DATABASE() AND table_name = 'jobs' AND column_name = 'last_id'),
  'DO 0',
  'ALTER TABLE jobs RENAME COLUMN job_id TO last_id');
PREPARE change_jobs FROM @change;
EXECUTE change_jobs;

SET @change = IF(
  EXISTS (SELECT 1 FROM information_schema.columns
          WHERE table_schema = DATABASE() AND table_name = 'jobs' AND column_name = 'n_before'),
  'DO 0',
  'ALTER TABLE jobs ADD COLUMN n_before INT NOT NULL DEFAULT 0, ADD COLUMN shared_children LONGBLOB');
PREPARE change_jobs FROM @change;
EXECUTE change_jobs;

DEALLOCATE PREPARE change_jobs;

-- The edges from a long run of parents to consecutive children in another bunch. If pairwise, each child waits for
-- the one parent in its own place. Otherwise it waits for all.
CREATE TABLE IF NOT EXISTS range_edges (
  batch_id     BIGINT NOT NULL,
  first_parent INT NOT NULL,
  last_parent  INT NOT NULL,
  first_child  INT NOT NULL,
  last_child   INT NOT NULL,
  pairwise     BOOL NOT NULL,
  PRIMARY KEY (batch_id, last_parent, first_child)
);

-- A job may have its own cores, memory and storage, packed as docs/storage-format.md says, and an attempt its own
-- cores and memory. Where they are not NULL, they stand in for those in the row of shapes.
SET @change = IF(
  EXISTS (SELECT 1 FROM information_schema.columns
          WHERE table_schema = DATABASE() AND table_name = 'jobs' AND column_name = 'own_size'),
  'DO 0',
  'ALTER TABLE jobs ADD COLUMN own_size VARBINARY(30)');
PREPARE add_sizes FROM @change;
EXECUTE add_sizes;

SET @change = IF(
  EXISTS (SELECT 1 FROM information_schema.columns
          WHERE table_schema = DATABASE() AND table_name = 'attempts' AND column_name = 'cores_mcpu'),
  'DO 0',
  'ALTER TABLE attempts ADD COLUMN cores_mcpu BIGINT, ADD COLUMN memory_bytes BIGINT');
PREPARE add_sizes FROM @change;
EXECUTE add_sizes;

DEALLOCATE PREPARE add_sizes;

-- After a column is added without a copy, InnoDB keeps a version in every new row, which costs about 5% of inserting
-- it. A rebuild ends that, and is free for a new installation.
SET @change = IF(EXISTS (SELECT 1 FROM jobs), 'DO 0', 'ALTER TABLE jobs FORCE');
PREPARE rebuild_jobs FROM @change;
EXECUTE rebuild_jobs;
DEALLOCATE PREPARE rebuild_jobs;

UPDATE settings SET value = '6' WHERE name = 'oldest_compatible_schema';

-- A small log stays in log_tails for good. checksum is the CRC32C of bytes, and is NULL in older rows.
SET @change = IF(
  EXISTS (SELECT 1 FROM information_schema.columns
          WHERE table_schema = DATABASE() AND table_name = 'log_tails' AND column_name = 'checksum'),
  'DO 0',
  'ALTER TABLE log_tails ADD COLUMN checksum BIGINT');
PREPARE change_table FROM @change;
EXECUTE change_table;
DEALLOCATE PREPARE change_table;
