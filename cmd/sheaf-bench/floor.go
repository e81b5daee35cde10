package main

// The floor is how fast the same MySQL takes the bare rows of a workload's jobs, with no HTTP,
// parsing or spec encoding. It is one lean schema, so a server that writes fewer rows can beat it.

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"example.com/sheaf/db/dbtest"
)

var floorTables = []string{
	`CREATE TABLE batches (id BIGINT PRIMARY KEY, user_id INT NOT NULL, token VARBINARY(100) NOT NULL,
		UNIQUE (user_id, token))`,
	`CREATE TABLE bunches (batch_id BIGINT, first_job_id INT, object_key VARBINARY(100) NOT NULL,
		PRIMARY KEY (batch_id, first_job_id))`,
	`CREATE TABLE staging (batch_id BIGINT, shard INT, n_jobs INT NOT NULL, PRIMARY KEY (batch_id, shard))`,
	`CREATE TABLE parents (batch_id BIGINT, parent_id INT, job_id INT, PRIMARY KEY (batch_id, parent_id, job_id))`,
	`CREATE TABLE jobs (batch_id BIGINT, job_id INT, update_id INT NOT NULL, group_id INT NOT NULL,
		state TINYINT NOT NULL, priority TINYINT NOT NULL, always_run BOOL NOT NULL, cores_mcpu INT NOT NULL,
		memory_bytes BIGINT NOT NULL, pool_id SMALLINT NOT NULL, n_pending_parents INT NOT NULL, attributes BLOB,
		PRIMARY KEY (batch_id, job_id), KEY (batch_id, state, priority, job_id))`,
}

// floor times n calls of do on the floor's tables, in a database of their own.
func (b *bench) floor(ctx context.Context, connections, n int, do func(*sql.DB, int) error) (time.Duration, error) {
	url, err := b.mysql.NewDatabase()
	if err != nil {
		return 0, err
	}
	db, err := sql.Open("mysql", dbtest.DSN(url))
	if err != nil {
		return 0, err
	}
	defer db.Close()
	db.SetMaxIdleConns(connections)
	if err := transact(db, floorTables); err != nil {
		return 0, err
	}
	start := time.Now()
	if _, err := inParallel(ctx, connections, n, func(i int) error { return do(db, i) }); err != nil {
		return 0, err
	}
	elapsed := time.Since(start)
	// Otherwise MySQL would flush the floor's pages in the server's time.
	_, err = b.root.ExecContext(ctx, "DROP DATABASE "+path.Base(url))
	return elapsed, err
}

// transact takes no context, because watching one would slow the floor.
func transact(db *sql.DB, statements []string) error {
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	for _, s := range statements {
		if _, err := tx.Exec(s); err != nil {
			return errors.Join(err, tx.Rollback())
		}
	}
	return tx.Commit()
}

func bunchStatements(batch, first, last int) []string {
	var jobs, parents []string
	for id := first; id <= last; id++ {
		pending := 0
		if hasParent(id) {
			pending = 1
			parents = append(parents, fmt.Sprintf("(%d,%d,%d)", batch, id-1, id))
		}
		const values = `(%d,%d,1,0,%d,0,0,1000,3750000000,1,%d,'{"name":"job-%06d","stage":"stage-%d"}')`
		jobs = append(jobs, fmt.Sprintf(values, batch, id, pending, pending, id, (id-1)%10))
	}
	statements := []string{"INSERT INTO jobs VALUES " + strings.Join(jobs, ",")}
	if len(parents) > 0 {
		statements = append(statements, "INSERT INTO parents VALUES "+strings.Join(parents, ","))
	}
	return append(statements,
		fmt.Sprintf("INSERT INTO bunches VALUES (%d,%d,'%s')", batch, first, rand.Text()),
		fmt.Sprintf("INSERT INTO staging VALUES (%d,%d,%d) ON DUPLICATE KEY UPDATE n_jobs = n_jobs + %[3]d",
			batch, first/bunchSize%16, len(jobs)))
}

// floorBulk times the inserts alone: the statements are built beforehand and no spec is stored.
func (b *bench) floorBulk(ctx context.Context, n int) (sample, error) {
	var bunches [][]string
	for first := 1; first <= n; first += bunchSize {
		bunches = append(bunches, bunchStatements(1, first, min(first+bunchSize-1, n)))
	}
	elapsed, err := b.floor(ctx, bulkConnections, len(bunches), func(db *sql.DB, i int) error {
		return transact(db, bunches[i])
	})
	return sample{jobs: n, elapsed: elapsed}, err
}

// floorSingle times one durable file and one transaction for each batch.
func (b *bench) floorSingle(ctx context.Context, n int) (sample, error) {
	dir, err := os.MkdirTemp(b.dir, "floor-")
	if err != nil {
		return sample{}, err
	}
	content := encode(chainedJob(1, 0))
	elapsed, err := b.floor(ctx, singleConnections, n, func(db *sql.DB, i int) error {
		if err := writeDurably(filepath.Join(dir, strconv.Itoa(i)), content); err != nil {
			return err
		}
		batch := fmt.Sprintf("INSERT INTO batches VALUES (%d,1,'%s')", i+1, rand.Text())
		return transact(db, append([]string{batch}, bunchStatements(i+1, 1, 1)...))
	})
	return sample{jobs: n, elapsed: elapsed}, err
}

func writeDurably(name string, content []byte) error {
	f, err := os.Create(name)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	return errors.Join(err, f.Sync(), f.Close())
}
