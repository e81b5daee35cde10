-- Older servers name the columns that they read and write, and both new ones have a default, so
-- oldest_compatible_schema stays as it is.
--
-- MySQL has no ADD COLUMN IF NOT EXISTS, so each ALTER is prepared only if its column is missing.
-- That makes the file safe to run again after a crash. Neither ALTER copies its table.

-- +goose NO TRANSACTION
-- +goose Up

-- The image that the attempt ran in, such as sha256:..., or NULL if none is known.
SET @change = IF(
  EXISTS (SELECT 1 FROM information_schema.columns
          WHERE table_schema = DATABASE() AND table_name = 'attempts' AND column_name = 'image_digest'),
  'DO 0',
  'ALTER TABLE attempts ADD COLUMN image_digest BLOB');
PREPARE add_column FROM @change;
EXECUTE add_column;

-- What the attempt waits for: 0 is a cluster, 1 its image, and 2 the object store.
SET @change = IF(
  EXISTS (SELECT 1 FROM information_schema.columns
          WHERE table_schema = DATABASE() AND table_name = 'waits' AND column_name = 'reason'),
  'DO 0',
  'ALTER TABLE waits ADD COLUMN reason TINYINT NOT NULL DEFAULT 0');
PREPARE add_column FROM @change;
EXECUTE add_column;

DEALLOCATE PREPARE add_column;
