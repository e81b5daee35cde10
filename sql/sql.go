// Package sql holds the numbered schema migrations. The two dialects have the same numbers, tables
// and columns; the MySQL files carry the commentary.
package sql

import "embed"

// Migrations has one folder for each dialect: mysql and sqlite.
//
//go:embed mysql/*.sql sqlite/*.sql
var Migrations embed.FS

// Latest returns the number of the last migration, which is this program's schema.
func Latest() int64 {
	files, _ := Migrations.ReadDir("sqlite") // The folder is part of the program, and its numbers have no gaps.
	return int64(len(files))
}
