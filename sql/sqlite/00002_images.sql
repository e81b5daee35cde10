-- +goose Up

ALTER TABLE attempts ADD COLUMN image_digest BLOB;
ALTER TABLE waits ADD COLUMN pulling INTEGER NOT NULL DEFAULT 0;
