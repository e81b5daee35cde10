package decode_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/validate"
)

// received is a Sink that keeps everything.
type received struct {
	form   decode.Form
	specs  []batch.Spec
	raw    []string
	faults validate.Faults
}

func (r *received) Begin(form decode.Form) { r.form = form }

func (r *received) Add(job *decode.Job) error {
	r.faults.Merge(r.form.Pointer(len(r.specs)), &job.Faults)
	spec := job.Spec
	spec.Attributes, spec.Command.Argv, spec.Env = maps.Clone(spec.Attributes), slices.Clone(spec.Command.Argv), slices.Clone(spec.Env)
	r.specs, r.raw = append(r.specs, spec), append(r.raw, string(job.Raw))
	return nil
}

func bunch(body string, limits batch.Limits) (*received, error) {
	r := &received{}
	if err := decode.Bunch([]byte(body), limits, &r.faults, r); err != nil {
		return r, err
	}
	return r, r.faults.Err()
}

func create(body string, limits batch.Limits) (batch.Settings, *received, error) {
	r := &received{}
	settings, jobs, err := decode.Create([]byte(body), limits, &r.faults)
	if err == nil && jobs != nil {
		err = jobs(r)
	}
	if err == nil {
		err = r.faults.Err()
	}
	return settings, r, err
}

// wantFaults takes each fault, in order, as "pointer: part of the detail".
func wantFaults(t *testing.T, err error, want ...string) {
	t.Helper()
	var got []batch.Fault
	if e, ok := errors.AsType[*batch.Error](err); ok {
		got = e.Faults
	}
	ok := len(got) == len(want) && (err == nil) == (len(want) == 0)
	for i := 0; ok && i < len(want); i++ {
		pointer, detail, _ := strings.Cut(want[i], ": ")
		ok = got[i].Pointer == pointer && strings.Contains(got[i].Detail, detail)
	}
	if !ok {
		t.Errorf("got %q (%v), want %q", got, err, want)
	}
}

func TestFormsOfABunch(t *testing.T) {
	const a, b = `{"command": "a"}`, `{"command":"b","attributes":{"jobs":"x"}}`
	for _, c := range []struct {
		body, firstPointer string
		want               []string
	}{
		{"[" + a + " , " + b + "]", "/0", []string{a, b}},
		{`{"jobs": [` + a + "," + b + `], "name": null}`, "/jobs/0", []string{a, b}},
		{a + "\n" + b + "\n", "/0", []string{a, b}},
		{a + "\r\n\r\n" + b + "\r\n", "/0", []string{a, b}},
		{a + b, "/0", []string{a, b}},
		{"\n " + b + " \n", "", []string{b}},
	} {
		got, err := bunch(c.body, batch.DefaultLimits())
		if err != nil || !slices.Equal(got.raw, c.want) || got.form.Pointer(0) != c.firstPointer {
			t.Errorf("%q gives %q at %q, %v", c.body, got.raw, got.form.Pointer(0), err)
		}
	}
}

func TestEveryField(t *testing.T) {
	got, err := bunch(`{"name":"n\u00e9","command":["a","b"],"image":"i","attributes":{"k":"v","gone":null},"env":{"B":"1","A":"2"},
		"job_id":9.0,"parent_ids":[1,"2-3","4",5e0],"after":["x"],"after_each":["y"],"array":{"items":[{"S":"a"}, {}]},"always_run":true,
		"resources":{"cpu":0.25,"memory":"8Gi","storage":0,"gpu":1,"preemptible":false,"pool":"p"},"priority":-3,"timeout":90,
		"retry":{"attempts":2,"on_exit_codes":[137],"on_timeout":true,"memory_factor":1.5,"max_memory":"9Gi"},
		"input_files":[{"from":"f","to":"t"}],"output_files":[{"from":"g","to":"u"}],"secrets":["s",{"name":"r","mount_path":"/r"}],
		"service_account":"sa","port":80,"pvc_size":"1Gi","mount_docker_socket":true}`, batch.DefaultLimits())
	want := batch.Spec{
		Name: "né", Command: batch.Command{Argv: []string{"a", "b"}}, Image: "i", Attributes: map[string]string{"k": "v"},
		Env: batch.Env{{Name: "B", Value: "1"}, {Name: "A", Value: "2"}}, JobID: new(int64(9)),
		ParentIDs: []batch.IDRange{{First: 1, Last: 1}, {First: 2, Last: 3}, {First: 4, Last: 4}, {First: 5, Last: 5}},
		After:     []string{"x"}, AfterEach: []string{"y"}, Array: &batch.Array{Items: batch.Items{[]byte(`{"S":"a"}`), []byte(`{}`)}}, AlwaysRun: true,
		Resources: batch.Resources{CPU: "0.25", Memory: "8Gi", Storage: "0", GPU: 1, Preemptible: new(false), Pool: "p"}, Priority: -3, Timeout: "90",
		Retry:      &batch.Retry{Attempts: new(2), OnExitCodes: []int{137}, OnTimeout: true, MemoryFactor: new(1.5), MaxMemory: "9Gi"},
		InputFiles: []batch.FileCopy{{From: "f", To: "t"}}, OutputFiles: []batch.FileCopy{{From: "g", To: "u"}},
		Secrets: []batch.Secret{{Name: "s"}, {Name: "r", MountPath: "/r"}}, ServiceAccount: "sa", Port: new(80), PVCSize: "1Gi", MountDockerSocket: true,
	}
	if err != nil || !reflect.DeepEqual(got.specs, []batch.Spec{want}) {
		t.Fatalf("got %+v, %v", got.specs, err)
	}
	if !strings.Contains(got.raw[0], `"array":{"items":[]},`) {
		t.Errorf("the template keeps its items: %s", got.raw[0])
	}
	marshalled, err := json.Marshal(want)
	if err != nil {
		t.Fatal(err)
	}
	if again, err := decode.Spec(marshalled); err != nil || !reflect.DeepEqual(*again, want) {
		t.Errorf("%s reads back as %+v, %v", marshalled, again, err)
	}
}

func TestNullMeansAbsent(t *testing.T) {
	var members []string
	for field := range reflect.TypeFor[batch.Spec]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		members = append(members, fmt.Sprintf("%q: null", name))
	}
	got, err := bunch("{"+strings.Join(members, ",")+"}", batch.DefaultLimits())
	if err != nil || !reflect.DeepEqual(got.specs, []batch.Spec{{}}) {
		t.Errorf("got %+v, %v", got.specs, err)
	}
}

func TestAJobInheritsNoAttributes(t *testing.T) {
	got, err := bunch(`{"attributes":{"a":"1"}} {} {"attributes":{"b":"2"}}`, batch.DefaultLimits())
	want := []batch.Spec{{Attributes: map[string]string{"a": "1"}}, {}, {Attributes: map[string]string{"b": "2"}}}
	if err != nil || !reflect.DeepEqual(got.specs, want) {
		t.Errorf("got %+v, %v", got.specs, err)
	}
}

func TestFaultsOfABunch(t *testing.T) {
	for body, want := range map[string][]string{
		`[]`:                                {": is empty"},
		`{"jobs":[]}`:                       {"/jobs: is empty"},
		`{"jobs":{}}`:                       {"/jobs: must be a list of jobs, not an object"},
		`{"name":"b","jobs":[{}]}`:          {"/name: POST /batches"},
		`"echo"`:                            {": must be an object, not a string"},
		`[{},null,[]]`:                      {"/1: not null", "/2: not a list"},
		`{} {"name":5}`:                     {"/1/name: put it in quotes"},
		`{"jobs":[{},{"name":5}]}`:          {"/jobs/1/name"},
		`{"resources":{"memroy":"1Gi"}}`:    {`/resources/memroy: did you mean "memory"?`},
		`{"Command":"x"}`:                   {`/Command: did you mean "command"?`},
		`{"environment":{}}`:                {`/environment: did you mean "env"?`},
		`{"memory":"1Gi"}`:                  {`/memory: belongs in "resources"`},
		`{"retry":{"zzzzz":1}}`:             {"/retry/zzzzz: the fields here are attempts, attempts_when_lost, max_memory, memory_factor, on_exit_codes, on_timeout"},
		`{"attributes":{"a/b~":{},"c":1}}`:  {"/attributes/a~1b~0: not an object", "/attributes/c: quotes"},
		`{"command":["a",1,null]}`:          {"/command/1", "/command/2"},
		`{"command":{},"env":"A=1"}`:        {"/command: a string or a list", "/env: an object of strings or a list"},
		`{"env":{"A=B":"x"}}`:               {"/env/A=B: '='"},
		`{"env":[{"name":"A","valeu":""}]}`: {`/env/0/valeu: "value"`},
		`{"parent_ids":[0,1.5,"a",true]}`:   {"/parent_ids/0: start at 1", "/parent_ids/1: whole", `/parent_ids/2: "after"`, "/parent_ids/3: not true"},
		`{"job_id":1e30,"priority":"1"}`:    {"/job_id: out of range", "/priority: whole number"},
		`{"always_run":1,"timeout":[]}`:     {"/always_run: true or false", "/timeout: a number or a string"},
		`{"resources":{"cpu":true}}`:        {"/resources/cpu: not true"},
		`{"resources":{"memory":""}}`:       {"/resources/memory: is empty"},
		`{"retry":{"memory_factor":1e999}}`: {"/retry/memory_factor: out of range"},
		`{"secrets":["Bad",5]}`:             {"/secrets/0: lower-case", "/secrets/1: a secret's name"},
		`{"array":{"items":{}}}`:            {"/array/items: a list of objects"},
	} {
		t.Run(body, func(t *testing.T) {
			_, err := bunch(body, batch.DefaultLimits())
			wantFaults(t, err, want...)
		})
	}
}

func TestCreate(t *testing.T) {
	settings, got, err := create(`{"jobs":[{"command":"a"}],"project":"p","attributes":{"name":"n"},"n_jobs":1}`, batch.DefaultLimits())
	if err != nil || settings.Project != "p" || settings.Label() != "n" || *settings.NJobs != 1 || len(got.specs) != 1 {
		t.Errorf("got %+v, %+v, %v", settings, got.specs, err)
	}
	for body, want := range map[string][]string{
		`{}`:                                     nil,
		`{"jobs":null}`:                          nil,
		`[{}]`:                                   {`: {"jobs": […]}`},
		`{"jobs":[]}`:                            {"/jobs: is empty"},
		`{"jobs":{}}`:                            {"/jobs: a list of jobs"},
		`{"job":[]}`:                             {`/job: did you mean "jobs"?`},
		`{"command":"a"}`:                        {`/command: a job belongs in "jobs"`},
		`{"jobs":[{"nmae":"a"}],"priority":101}`: {"/priority: at most 100", `/jobs/0/nmae: "name"`}, //nolint:misspell // the slip is the input
	} {
		t.Run(body, func(t *testing.T) {
			_, _, err := create(body, batch.DefaultLimits())
			wantFaults(t, err, want...)
		})
	}
}

func TestObject(t *testing.T) {
	for body, want := range map[string][]string{
		`{"n_jobs":3}`:   nil,
		``:               {"/n_jobs: is required"},
		`{"n_jobs":"3"}`: {"/n_jobs: whole number"},
		`{"njobs":3}`:    {`/njobs: "n_jobs"`, "/n_jobs: is required"},
		`3`:              {": an object"},
	} {
		wantFaults(t, decode.Object([]byte(body), new(batch.UpdateRequest)), want...)
	}
}

func padded(format string, size int) string {
	return fmt.Sprintf(format, strings.Repeat("x", size-len(format)+len("%s")))
}

func TestSpecLimitIsExact(t *testing.T) {
	limits := batch.DefaultLimits()
	limits.SpecBytes = 200
	const job = `{"attributes":{"a":"%s"},"command":["a","b"]}`
	got, err := bunch("[{}, "+padded(job, 200)+" , {}]", limits)
	if err != nil || len(got.specs[1].Command.Argv) != 2 {
		t.Errorf("at the limit: %+v, %v", got.specs, err)
	}
	_, err = bunch("[{}, "+padded(job, 201)+`, {"name":1}]`, limits)
	wantFaults(t, err, "/1: 201 bytes, more than the limit of 200", "/2/name")

	// Items are measured one by one, later.
	got, err = bunch(`{"array":{"items":[{}`+strings.Repeat(",{}", 99)+`]},"name":"last"}`, limits)
	if err != nil || got.specs[0].Name != "last" || len(got.specs[0].Array.Items) != 100 {
		t.Errorf("with many items: %+v, %v", got.specs, err)
	}

	withJobs := func(size int) string {
		return strings.Replace(padded(`{"jobs":,"name":"%s","priority":1}`, size), ":,", ":["+padded(job, 200)+"],", 1)
	}
	if settings, _, err := create(withJobs(200), limits); err != nil || settings.Priority != 1 {
		t.Errorf("a batch at the limit: %+v, %v", settings, err)
	}
	_, _, err = create(withJobs(201), limits)
	wantFaults(t, err, ": 201 bytes, more than the limit of 200")
}
