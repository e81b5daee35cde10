package db

import (
	"encoding/json"
	"fmt"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

// logKey names the logs of a job, or of one instance of a service. The fields are as in lifecycle.AttemptID.
type logKey struct {
	batchID, jobID int64
	instance       int
}

// logProgress changes whenever someone who follows the latest of those logs has something to learn.
type logProgress struct {
	jobState lifecycle.JobState
	// begun counts the job's attempts, or the instance's runs.
	begun         int
	instanceState batch.InstanceState
	growing       bool
	// size is known only while the log is growing.
	size int64
}

// logProgress reads the progress of many logs in two queries.
func (t *tx) logProgress(keys []logKey) (map[logKey]logProgress, error) {
	progress, err := t.logStates(keys)
	if err != nil {
		return nil, err
	}
	growing := map[storedLog]logKey{}
	for key, p := range progress {
		if p.growing {
			id := lifecycle.AttemptID{JobID: key.jobID, Instance: key.instance, Number: p.begun}
			growing[storedLog{key.batchID, logPath(id)}] = key
		}
	}
	if len(growing) == 0 {
		return progress, nil
	}
	var log storedLog
	var end int64
	err = t.Each(t.selectLogEnds(growing), nil, args{&log.batchID, &log.path, &end}, func() error {
		p := progress[growing[log]]
		p.size = max(p.size, end)
		progress[growing[log]] = p
		return nil
	})
	return progress, err
}

// logStates returns all of each log's progress but its size.
func (t *tx) logStates(keys []logKey) (map[logKey]logProgress, error) {
	keysOfJob := map[logKey][]logKey{}
	var seeks []string
	for _, key := range keys {
		job := logKey{batchID: key.batchID, jobID: key.jobID}
		keysOfJob[job] = append(keysOfJob[job], key)
		seeks = append(seeks, fmt.Sprintf(
			"SELECT * FROM (SELECT j.batch_id, %d AS job_id, j.state, j.n_attempts FROM jobs j%s "+
				"WHERE j.batch_id = %d AND %s) seek",
			key.jobID, t.UseIndex("jobs", primaryKey), key.batchID, firstRowFrom(key.jobID)))
	}
	query := `SELECT j.batch_id, j.job_id, j.state, j.n_attempts,
		(SELECT s.state FROM services s WHERE s.batch_id = j.batch_id AND s.job_id = j.job_id)
		FROM (` + strings.Join(seeks, " UNION ALL ") + `) j
		WHERE (SELECT b.visibility FROM batches b WHERE b.id = j.batch_id) < ?`
	progress := make(map[logKey]logProgress, len(keys))
	var job logKey
	var state lifecycle.JobState
	var attempts int
	var serviceJSON []byte
	fields := args{&job.batchID, &job.jobID, &state, &attempts, &serviceJSON}
	err := t.Each(query, args{lifecycle.Creating}, fields, func() error {
		// Damage is left for the follower's own read to report, so that it does not fail the poll for all.
		var service ServiceState
		if len(serviceJSON) > 0 {
			_ = json.Unmarshal(serviceJSON, &service)
		}
		for _, key := range keysOfJob[job] {
			p := logProgress{jobState: state, begun: attempts, growing: state.Valid() && state.IsRunning()}
			if key.instance > 0 && key.instance <= len(service.Instances) {
				instance := service.Instances[key.instance-1]
				p.begun = instance.Run
				p.instanceState = instance.State
				p.growing = instance.Running != 0
			}
			progress[key] = p
		}
		return nil
	})
	return progress, err
}

// storedLog is how the tables name one attempt's log.
type storedLog struct {
	batchID int64
	path    string
}

// selectLogEnds returns a query for where each log's chunks end, and where its tail ends.
func (t *tx) selectLogEnds(logs map[storedLog]logKey) string {
	var chunks, tails []string
	for log := range logs {
		// A log's path has only digits and punctuation that needs no escaping.
		chunks = append(chunks, fmt.Sprintf("batch_id = %d AND kind = %d AND path = '%s'", log.batchID, logChunk, log.path))
		tails = append(tails, fmt.Sprintf("batch_id = %d AND path = '%s'", log.batchID, log.path))
	}
	return "SELECT batch_id, path, MAX(start + size) FROM file_parts" + t.UseIndex("file_parts", primaryKey) +
		" WHERE " + strings.Join(chunks, " OR ") + " GROUP BY batch_id, path" +
		" UNION ALL SELECT batch_id, path, MAX(start + LENGTH(bytes)) FROM log_tails" + t.UseIndex("log_tails", primaryKey) +
		" WHERE " + strings.Join(tails, " OR ") + " GROUP BY batch_id, path"
}
