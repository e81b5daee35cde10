-- An older server would misread a row that stands for several jobs, so oldest_compatible_schema rises.

-- +goose NO TRANSACTION
-- +goose Up

UPDATE settings SET value = '6' WHERE name = 'oldest_compatible_schema';
