-- ../mysql/00003_outputs.sql explains the columns.

-- +goose Up

ALTER TABLE file_parts ADD COLUMN job_id INTEGER;
ALTER TABLE file_parts ADD COLUMN modified_at INTEGER;
ALTER TABLE file_parts ADD COLUMN is_folder INTEGER NOT NULL DEFAULT 0;
ALTER TABLE file_parts ADD COLUMN link BLOB;
CREATE INDEX file_parts_by_job ON file_parts (batch_id, job_id);

ALTER TABLE bunches ADD COLUMN has_files INTEGER NOT NULL DEFAULT 0;
ALTER TABLE staging_counters ADD COLUMN n_bunches INTEGER NOT NULL DEFAULT 0;
ALTER TABLE staging_counters ADD COLUMN n_may_overlap INTEGER NOT NULL DEFAULT 0;

CREATE TABLE staged_parts (
  batch_id    INTEGER NOT NULL,
  path        TEXT NOT NULL,
  job_id      INTEGER NOT NULL,
  instance    INTEGER NOT NULL,
  attempt     INTEGER NOT NULL,
  start       INTEGER NOT NULL,
  size        INTEGER NOT NULL,
  checksum    INTEGER NOT NULL,
  executable  INTEGER NOT NULL,
  written_at  INTEGER NOT NULL,
  object_name TEXT NOT NULL,
  modified_at INTEGER,
  is_folder   INTEGER NOT NULL,
  link        BLOB,
  PRIMARY KEY (batch_id, path, job_id, instance, attempt, start)
) STRICT, WITHOUT ROWID;
CREATE INDEX staged_parts_by_attempt ON staged_parts (batch_id, job_id, instance, attempt);
CREATE INDEX staged_parts_by_object ON staged_parts (object_name);

UPDATE settings SET value = '3' WHERE name = 'oldest_compatible_schema';
