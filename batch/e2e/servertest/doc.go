// Package servertest tests the built program as an operator uses it: flags, signals, TLS, the admin
// commands, backups, the Compose file, and the sessions that the README and the manual show.
package servertest
