-- Older servers would rename jobs behind the index, and record neither waits for names nor refused
-- bunches, so they cannot work with this schema. Nothing is filled in here: a batch is indexed when
-- a name is first looked up in it.
--
-- Each ALTER is prepared only if its column is missing, so the file is safe to run again after a
-- crash. Neither copies its table.

-- +goose NO TRANSACTION
-- +goose Up

UPDATE settings SET value = '4' WHERE name = 'oldest_compatible_schema';

-- Which of a batch's jobs job_names covers. Both tables change only under the batch's lock.
CREATE TABLE IF NOT EXISTS name_indexes (
  batch_id BIGINT NOT NULL,
  job_ids  LONGBLOB NOT NULL,                        -- packed ids
  PRIMARY KEY (batch_id)
);

-- Consecutive jobs of one name. The rows of a discarded update stay, and readers skip them.
CREATE TABLE IF NOT EXISTS job_names (
  batch_id     BIGINT NOT NULL,
  name_key     VARBINARY(128) NOT NULL,              -- the name or, past 112 bytes, those and 16 of its SHA-256
  first_job_id INT NOT NULL,
  last_job_id  INT NOT NULL,
  PRIMARY KEY (batch_id, name_key, first_job_id)
);

-- The names that a staged bunch waits for. A row counts only while a whole bunch has its object_name.
CREATE TABLE IF NOT EXISTS awaited_names (
  batch_id    BIGINT NOT NULL,
  update_id   INT NOT NULL,
  name_key    VARBINARY(128) NOT NULL,
  object_name VARBINARY(64) NOT NULL,
  PRIMARY KEY (batch_id, update_id, name_key, object_name)
);

-- Whether any row of awaited_names counts for the update. If none does, its bunches need not look.
SET @change = IF(
  EXISTS (SELECT 1 FROM information_schema.columns
          WHERE table_schema = DATABASE() AND table_name = 'updates' AND column_name = 'awaits_names'),
  'DO 0',
  'ALTER TABLE updates ADD COLUMN awaits_names BOOLEAN NOT NULL DEFAULT FALSE');
PREPARE add_column FROM @change;
EXECUTE add_column;

-- Why the first refused bunch was refused, in an update whose size was not known. Otherwise NULL.
SET @change = IF(
  EXISTS (SELECT 1 FROM information_schema.columns
          WHERE table_schema = DATABASE() AND table_name = 'updates' AND column_name = 'refusal'),
  'DO 0',
  'ALTER TABLE updates ADD COLUMN refusal BLOB');
PREPARE add_column FROM @change;
EXECUTE add_column;

DEALLOCATE PREPARE add_column;
