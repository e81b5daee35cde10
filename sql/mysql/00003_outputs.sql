-- An older server would show folders and links as empty files, and would not see that staged files
-- keep their objects alive, so oldest_compatible_schema rises.
--
-- Each ALTER is prepared only if it is still to be done, so the file is safe to run again after a
-- crash. None copies its table or blocks writes to it.

-- +goose NO TRANSACTION
-- +goose Up

-- job_id is the job that wrote a file, and modified_at its modification time there, in microseconds.
-- Both are NULL for a log and for an uploaded file. An empty folder, and a link whose text is in
-- link, are one row each, with no object.
SET @change = IF(
  EXISTS (SELECT 1 FROM information_schema.columns
          WHERE table_schema = DATABASE() AND table_name = 'file_parts' AND column_name = 'job_id'),
  'DO 0',
  'ALTER TABLE file_parts ADD COLUMN job_id BIGINT, ADD COLUMN modified_at BIGINT,
     ADD COLUMN is_folder BOOL NOT NULL DEFAULT FALSE, ADD COLUMN link VARBINARY(4096)');
PREPARE change_table FROM @change;
EXECUTE change_table;

SET @change = IF(
  EXISTS (SELECT 1 FROM information_schema.statistics
          WHERE table_schema = DATABASE() AND table_name = 'file_parts' AND index_name = 'file_parts_by_job'),
  'DO 0',
  'ALTER TABLE file_parts ADD KEY file_parts_by_job (batch_id, job_id)');
PREPARE change_table FROM @change;
EXECUTE change_table;

-- Whether any job of the bunch has inputs or outputs, other than a job from Hail's routes.
SET @change = IF(
  EXISTS (SELECT 1 FROM information_schema.columns
          WHERE table_schema = DATABASE() AND table_name = 'bunches' AND column_name = 'has_files'),
  'DO 0',
  'ALTER TABLE bunches ADD COLUMN has_files BOOL NOT NULL DEFAULT FALSE');
PREPARE change_table FROM @change;
EXECUTE change_table;

-- An open update's bunches, and those of them that have an output or may read a job's kept folder.
-- Each bunch counts in one row. The sums tell a commit whether it must compare the jobs' files.
SET @change = IF(
  EXISTS (SELECT 1 FROM information_schema.columns
          WHERE table_schema = DATABASE() AND table_name = 'staging_counters' AND column_name = 'n_bunches'),
  'DO 0',
  'ALTER TABLE staging_counters ADD COLUMN n_bunches BIGINT NOT NULL DEFAULT 0,
     ADD COLUMN n_may_overlap BIGINT NOT NULL DEFAULT 0');
PREPARE change_table FROM @change;
EXECUTE change_table;

DEALLOCATE PREPARE change_table;

-- The outputs of running attempts. The transaction that records an attempt's end moves its rows to
-- file_parts, or drops them. They are written under the batch's lock.
CREATE TABLE IF NOT EXISTS staged_parts (
  batch_id    BIGINT NOT NULL,
  path        VARBINARY(1024) NOT NULL,
  job_id      BIGINT NOT NULL,
  instance    INT NOT NULL,
  attempt     INT NOT NULL,
  start       BIGINT NOT NULL,
  size        INT NOT NULL,
  checksum    BIGINT NOT NULL,
  executable  BOOL NOT NULL,
  written_at  BIGINT NOT NULL,
  object_name VARBINARY(64) NOT NULL,
  modified_at BIGINT,
  is_folder   BOOL NOT NULL,
  link        VARBINARY(4096),
  PRIMARY KEY (batch_id, path, job_id, instance, attempt, start),
  KEY staged_parts_by_attempt (batch_id, job_id, instance, attempt),
  KEY staged_parts_by_object (object_name)
);

UPDATE settings SET value = '3' WHERE name = 'oldest_compatible_schema';
