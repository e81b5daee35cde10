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

UPDATE settings SET value = '6' WHERE name = 'oldest_compatible_schema';
