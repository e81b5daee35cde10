-- +goose Up

UPDATE settings SET value = '6' WHERE name = 'oldest_compatible_schema';
