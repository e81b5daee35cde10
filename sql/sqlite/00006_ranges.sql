-- +goose Up

UPDATE settings SET name = 'background_paused' WHERE name = 'paused';
INSERT INTO settings (name, value) VALUES ('paused', 'for servers from before schema 6');

ALTER TABLE users RENAME COLUMN admin TO is_admin;
ALTER TABLE users ADD COLUMN admin TEXT NOT NULL DEFAULT 'the database is too new for this program: upgrade Sheaf';

ALTER TABLE lease RENAME COLUMN caveats TO holder_caveats;
UPDATE lease SET epoch = epoch + 1 WHERE holder <> '';
UPDATE fence SET epoch = (SELECT epoch FROM lease);

ALTER TABLE jobs RENAME COLUMN job_id TO last_id;
ALTER TABLE jobs ADD COLUMN n_before INTEGER NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN shared_children BLOB;
ALTER TABLE jobs ADD COLUMN own_size BLOB;

CREATE TABLE range_edges (
  batch_id     INTEGER NOT NULL,
  first_parent INTEGER NOT NULL,
  last_parent  INTEGER NOT NULL,
  first_child  INTEGER NOT NULL,
  last_child   INTEGER NOT NULL,
  pairwise     INTEGER NOT NULL,
  PRIMARY KEY (batch_id, last_parent, first_child)
) STRICT, WITHOUT ROWID;

ALTER TABLE attempts ADD COLUMN cores_mcpu INTEGER;
ALTER TABLE attempts ADD COLUMN memory_bytes INTEGER;

ALTER TABLE log_tails ADD COLUMN checksum INTEGER;

UPDATE settings SET value = '6' WHERE name = 'oldest_compatible_schema';
