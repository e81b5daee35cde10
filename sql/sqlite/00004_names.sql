-- +goose Up

UPDATE settings SET value = '4' WHERE name = 'oldest_compatible_schema';

CREATE TABLE name_indexes (
  batch_id INTEGER NOT NULL,
  job_ids  BLOB NOT NULL,
  PRIMARY KEY (batch_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE job_names (
  batch_id     INTEGER NOT NULL,
  name_key     BLOB NOT NULL,
  first_job_id INTEGER NOT NULL,
  last_job_id  INTEGER NOT NULL,
  PRIMARY KEY (batch_id, name_key, first_job_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE awaited_names (
  batch_id    INTEGER NOT NULL,
  update_id   INTEGER NOT NULL,
  name_key    BLOB NOT NULL,
  object_name TEXT NOT NULL,
  PRIMARY KEY (batch_id, update_id, name_key, object_name)
) STRICT, WITHOUT ROWID;

ALTER TABLE updates ADD COLUMN awaits_names INTEGER NOT NULL DEFAULT 0;
ALTER TABLE updates ADD COLUMN refusal BLOB;
