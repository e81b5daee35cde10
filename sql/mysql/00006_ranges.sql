-- Ranges of jobs, jobs' own sizes and small logs. An older server would misread a row that stands for several jobs, so
-- oldest_compatible_schema rises.
--
-- Each ALTER is prepared only if it is still to be done, so the file is safe to run again after a crash. None copies a
-- table that has jobs, attempts or logs in it.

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
PREPARE change_table FROM @change;
EXECUTE change_table;

-- It names lease.caveats to take the lease, but not to renew it.
SET @change = IF(
  EXISTS (SELECT 1 FROM information_schema.columns
          WHERE table_schema = DATABASE() AND table_name = 'lease' AND column_name = 'holder_caveats'),
  'DO 0',
  'ALTER TABLE lease RENAME COLUMN caveats TO holder_caveats');
PREPARE change_table FROM @change;
EXECUTE change_table;

-- A new epoch tells its driver that it is deposed, so it kills its local jobs and leaves its pods to the next one. On
-- SQLite an error would not. The holder stays, so that the next driver first waits out the lease.
UPDATE lease SET epoch = epoch + 1 WHERE holder <> '';
UPDATE fence SET epoch = (SELECT epoch FROM lease);

-- It names jobs.job_id in its statements on jobs, which now fail.
SET @change = IF(
  EXISTS (SELECT 1 FROM information_schema.columns
          WHERE table_schema = DATABASE() AND table_name = 'jobs' AND column_name = 'last_id'),
  'DO 0',
  'ALTER TABLE jobs RENAME COLUMN job_id TO last_id');
PREPARE change_table FROM @change;
EXECUTE change_table;

-- A row of jobs stands for the ids from last_id - n_before to last_id, so every existing row is a range of one.
-- children is packed from each job's own id, and shared_children from 0. own_size, unless it is NULL, has the cores,
-- memory and storage that stand in for those in the row of shapes. docs/storage-format.md has the packed forms.
SET @change = IF(
  EXISTS (SELECT 1 FROM information_schema.columns
          WHERE table_schema = DATABASE() AND table_name = 'jobs' AND column_name = 'n_before'),
  'DO 0',
  'ALTER TABLE jobs ADD COLUMN n_before INT NOT NULL DEFAULT 0, ADD COLUMN shared_children LONGBLOB,
     ADD COLUMN own_size VARBINARY(30)');
PREPARE change_table FROM @change;
EXECUTE change_table;

-- After a column is added without a copy, InnoDB keeps a version in every new row, which costs about 5% of inserting
-- it. A rebuild ends that, and is free while the table is empty.
SET @change = IF(EXISTS (SELECT 1 FROM jobs), 'DO 0', 'ALTER TABLE jobs FORCE');
PREPARE change_table FROM @change;
EXECUTE change_table;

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

-- What an attempt got. Unless they are NULL, they stand in for the cores and memory in the row of shapes.
SET @change = IF(
  EXISTS (SELECT 1 FROM information_schema.columns
          WHERE table_schema = DATABASE() AND table_name = 'attempts' AND column_name = 'cores_mcpu'),
  'DO 0',
  'ALTER TABLE attempts ADD COLUMN cores_mcpu BIGINT, ADD COLUMN memory_bytes BIGINT');
PREPARE change_table FROM @change;
EXECUTE change_table;

-- A small log stays in log_tails for good. checksum is the CRC32C of bytes, and is NULL in older rows.
SET @change = IF(
  EXISTS (SELECT 1 FROM information_schema.columns
          WHERE table_schema = DATABASE() AND table_name = 'log_tails' AND column_name = 'checksum'),
  'DO 0',
  'ALTER TABLE log_tails ADD COLUMN checksum BIGINT');
PREPARE change_table FROM @change;
EXECUTE change_table;

DEALLOCATE PREPARE change_table;

UPDATE settings SET value = '6' WHERE name = 'oldest_compatible_schema';
