// Package sql holds the numbered schema migrations. The two dialects have the same numbers, tables
// and columns; the MySQL files carry the commentary.
package sql

import "embed"

// Migrations has one folder for each dialect: mysql and sqlite.
//
//go:embed mysql/*.sql sqlite/*.sql
var Migrations embed.FS
