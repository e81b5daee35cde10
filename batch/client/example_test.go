package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/client"
)

func connect() *client.Client {
	c, err := client.New(client.Config{URL: os.Getenv("SHEAF_URL"), Token: os.Getenv("SHEAF_TOKEN")})
	if err != nil {
		log.Fatal(err)
	}
	return c
}

// Submit a pipeline, wait for it, and print a log.
func Example() {
	ctx := context.Background()
	c, err := client.New(client.Config{URL: os.Getenv("SHEAF_URL"), Token: os.Getenv("SHEAF_TOKEN")})
	if err != nil {
		log.Fatal(err)
	}
	submitted, err := c.Submit(ctx, client.NewBatch("squares").Add(
		client.NewJob("square").Count(4).CPU("0.25").
			Shell(`echo $((SHEAF_ARRAY_INDEX * SHEAF_ARRAY_INDEX)) > n`).Output("n", "batch://squares/${SHEAF_ARRAY_INDEX}"),
		client.NewJob("gather").After("square").Input("batch://squares", "in").Shell("cat in/* | xargs"),
	).Submission())
	if err != nil {
		log.Fatal(err)
	}
	status, err := c.Wait(ctx, submitted.BatchID, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(status.State)

	output, err := c.Log(ctx, status.ID, 5, client.LogOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer output.Close()
	if _, err := io.Copy(os.Stdout, output); err != nil {
		log.Fatal(err)
	}
}

// Jobs can come from an iterator, however many they are, and files can go up before any starts.
func ExampleClient_Submit() {
	c := connect()
	submitted, err := c.Submit(context.Background(), client.Submission{
		Settings: batch.Settings{Name: "sweep"},
		Key:      "sweep-1", // running this program again makes no second batch
		Jobs: func(yield func(client.Job, error) bool) {
			for seed := range 3 {
				spec := client.NewJob("fit").Env("SEED", fmt.Sprint(seed)).Input("batch://model", "model").Shell("cat model").Spec()
				if !yield(client.Job{Spec: &spec, Origin: fmt.Sprint("seed ", seed)}, nil) {
					return
				}
			}
		},
		BeforeCommit: func(ctx context.Context, batchID int64) error {
			_, err := c.BatchFiles(batchID).Put(ctx, "model", strings.NewReader("y = ax + b"), client.PutOptions{})
			return err
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(submitted.NJobs, "jobs")
}

// A refusal says which of the caller's jobs is wrong, and where.
func ExampleError() {
	_, err := connect().Submit(context.Background(), client.NewBatch("").Add(
		client.NewJob("fine").Shell("true"),
		client.NewJob("vague").Shell("true").Memory("512m"),
	).Submission())
	if refusal, ok := errors.AsType[*client.Error](err); ok {
		for _, fault := range refusal.Faults {
			fmt.Println(refusal.Code, fault.Job, fault.Pointer)
		}
	}
}

// Give every job that succeeded in batch 1 a line, page by page.
func ExampleClient_Jobs() {
	for job, err := range connect().Jobs(context.Background(), 1, batch.JobQuery{States: []batch.JobState{batch.Success}}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(job.JobID, job.Name)
	}
}

// Mend a job that failed, and run it again.
func ExampleClient_Replace() {
	ctx, c := context.Background(), connect()
	submitted, err := c.Submit(ctx, client.NewBatch("").Add(client.NewJob("typo").Shell("ehco hello")).Submission())
	if err != nil {
		log.Fatal(err)
	}
	if _, err := c.Wait(ctx, submitted.BatchID, nil); err != nil {
		log.Fatal(err)
	}
	job, err := c.Replace(ctx, submitted.BatchID, 1, func(spec *batch.Spec) error {
		spec.Command.Shell = strings.Replace(spec.Command.Shell, "ehco", "echo", 1)
		return nil
	}, client.WithReason("a typo"))
	if err != nil {
		log.Fatal(err)
	}
	if _, err := c.RerunBatch(ctx, job.BatchID); err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(job.Spec))
}

func ExampleNewJob() {
	spec := client.NewJob("align").Command("bwa", "mem", "ref.fa").CPU("2").Memory("8Gi").
		Items(map[string]string{"SAMPLE": "a"}, map[string]string{"SAMPLE": "b"}).After("index").Spec()
	text, _ := json.Marshal(spec)
	fmt.Println(string(text))
	// Output:
	// {"name":"align","command":["bwa","mem","ref.fa"],"after":["index"],"array":{"items":[{"SAMPLE":"a"},{"SAMPLE":"b"}]},"resources":{"cpu":"2","memory":"8Gi"}}
}

func ExampleNewService() {
	spec := client.NewJob("web").Shell("python3 -m http.server $SHEAF_PORT_HTTP").
		Service(client.NewService().Instances(4).Ports("http").ReadyHTTP("http", "/").Keep()).Spec()
	text, _ := json.Marshal(spec.Service)
	fmt.Println(string(text))
	// Output:
	// {"instances":4,"ports":["http"],"ready":{"port":"http","path":"/"},"keep":true}
}

// Set a spec's Service.Rollout to these settings in the function that Replace calls.
func ExampleNewRollout() {
	for _, rollout := range []*client.RolloutBuilder{
		client.NewRollout(),
		client.NewRollout().VariableBatch(1, 3).PauseAfterWave().Watch(10*time.Second).MinReady(3, time.Minute),
	} {
		text, _ := json.Marshal(rollout.Settings())
		fmt.Println(string(text))
	}
	// Output:
	// {"strategy":"queue","wave_size":1,"watch":"45s","rollback_on_failure":true}
	// {"strategy":"variable_batch","wave_sizes":[1,3],"pause_after_wave":true,"watch":"10s","rollback_on_failure":true,"min_ready":3,"min_ready_for":"1m0s"}
}
