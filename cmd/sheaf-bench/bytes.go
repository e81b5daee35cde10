package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

func findWorkflows(dir string) (paths []string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".json" {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	if len(paths) == 0 {
		return nil, errors.New("it holds no *.json file")
	}
	return paths, nil
}

func measureBytes(ctx context.Context, b *bench) error {
	r, err := b.bytesRow(ctx, "bytes a `bulk` job", func(s *server) (int, error) {
		uploaded, err := s.upload(ctx, b.bulkUpdate())
		return uploaded.jobs, err
	})
	if err != nil {
		return err
	}
	b.report(r.withTarget("300 or fewer", r.result() <= 300))
	for _, file := range b.workflows {
		name := filepath.Base(file)
		r, err := b.bytesRow(ctx, "bytes a job of `"+name+"`", func(s *server) (int, error) {
			// It gets as many jobs as bulk has, so that empty tables and part-filled pages weigh as little.
			return s.submitRepeatedly(ctx, file, b.size(bulkJobs))
		})
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		b.report(r)
	}
	return nil
}

func (c client) submitRepeatedly(ctx context.Context, file string, atLeast int) (jobs int, err error) {
	body, err := os.ReadFile(file)
	if err != nil {
		return 0, err
	}
	for jobs < atLeast {
		created, err := c.create(ctx, body)
		if err != nil {
			return 0, err
		}
		if created.NJobs == 0 {
			return 0, errors.New("it has no jobs")
		}
		jobs += created.NJobs
	}
	return jobs, nil
}

// bytesRow divides all that a fresh database and store hold by the jobs that submit put there.
func (b *bench) bytesRow(ctx context.Context, work string, submit func(*server) (jobs int, err error)) (row, error) {
	s, err := b.serveMySQL(ctx)
	if err != nil {
		return row{}, err
	}
	defer s.Kill()
	jobs, err := submit(s)
	if err != nil {
		return row{}, err
	}
	pages, err := b.pageBytes(ctx, path.Base(s.database))
	if err != nil {
		return row{}, err
	}
	_, files, err := countFiles(s.store())
	if err != nil {
		return row{}, err
	}
	const format = "%s (%s in InnoDB pages, %s in the store's files; over %s jobs)"
	n := float64(jobs)
	return newRow(work, format, (pages+files)/n, pages/n, files/n, n), nil
}

// pageBytes counts the pages allotted to every index of every table. ANALYZE reads these sizes
// from the tablespace; it is only the row counts that it estimates.
func (b *bench) pageBytes(ctx context.Context, database string) (size float64, err error) {
	var tables []string
	rows, err := b.root.QueryContext(ctx,
		"SELECT table_name FROM information_schema.tables WHERE table_schema = ?", database)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	for rows.Next() {
		var table string
		if err := rows.Scan(&table); err != nil {
			return 0, err
		}
		tables = append(tables, fmt.Sprintf("`%s`.`%s`", database, table))
	}
	if err := rows.Err(); err != nil {
		return 0, err
	}
	if _, err := b.root.ExecContext(ctx, "ANALYZE TABLE "+strings.Join(tables, ", ")); err != nil {
		return 0, err
	}
	err = b.root.QueryRowContext(ctx, `
		SELECT SUM(clustered_index_size + sum_of_other_index_sizes) * @@innodb_page_size
		FROM mysql.innodb_table_stats WHERE database_name = ?`, database).Scan(&size)
	return size, err
}

// countFiles adds up lengths, as a bucket bills them, and not a file system's blocks.
func countFiles(dir string) (files, size float64, err error) {
	err = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		files++
		size += float64(info.Size())
		return nil
	})
	return files, size, err
}
