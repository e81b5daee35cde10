// Package upgradetest opens data that the first release wrote, on both databases, with the current program.
//
// The data is in testdata/68e79b3, which is named for the release's commit. For each database it has a
// dump, the store's objects, and what the release answered about them. It stands for what users have
// stored, so a failure here is mended in the program and never in the data. To add to it, change
// generate_test.go and run this in a clone with the history, with sqlite3, mysqld and mysqldump on PATH:
//
//	go test ./batch/e2e/upgradetest -run Generate -generate -timeout 30m
package upgradetest
