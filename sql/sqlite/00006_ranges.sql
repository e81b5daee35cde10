-- +goose Up

UPDATE settings SET name = 'background_paused' WHERE name = 'paused';
INSERT INTO settings (name, value) VALUES ('paused', 'for servers from before schema 6');

ALTER TABLE users RENAME COLUMN admin TO is_admin;
ALTER TABLE users ADD COLUMN admin TEXT NOT NULL DEFAULT 'the database is too new for this program: upgrade Sheaf';

ALTER TABLE lease RENAME COLUMN caveats TO holder_caveats;
UPDATE lease SET epoch = epoch + 1 WHERE holder <> '';
UPDATE fence SET epoch = (SELECT epoch FROM lease);

UPDATE settings SET value = '6' WHERE name = 'oldest_compatible_schema';
