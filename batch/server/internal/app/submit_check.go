package app

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/batch/rules/units"
	"example.com/sheaf/batch/rules/validate"
	"example.com/sheaf/db"
)

// chooseProject finds a new batch's project: the one named, or else the caller's only one, or else the
// default. If there is none that the caller may use, it adds a fault, and the ProjectID is 0.
func (a *App) chooseProject(ctx context.Context, sub Submission, name string) (db.Owner, error) {
	c := sub.Caller
	switch {
	case name != "":
	case len(c.Projects) == 1:
		name = c.Projects[0]
	case c.Admin || slices.Contains(c.Projects, db.DefaultProject):
		name = db.DefaultProject
	case len(c.Projects) == 0:
		sub.Faults.Forbidf("/project", "you are in no project; an administrator can add you to one")
		return db.Owner{}, nil
	default:
		projects := strings.Join(slices.Sorted(slices.Values(c.Projects)), ", ")
		sub.Faults.Addf("/project", "is required, since you are in several: %s", projects)
		return db.Owner{}, nil
	}
	project, err := a.project(ctx, c, name)
	if err != nil {
		return db.Owner{}, err
	}
	if project.ProjectID == 0 {
		sub.Faults.Forbidf("/project", "%s is not one of your projects", batch.Quote(name))
	}
	return project, nil
}

// readJobs decodes, checks and sizes the jobs. What is wrong with them goes to sub.Faults.
func (a *App) readJobs(ctx context.Context, sub Submission, owner db.Owner) (*plan.Plan, error) {
	sink := timedSink{Builder: plan.NewBuilder(a.rulesFor(ctx, sub.Caller, owner), sub.Faults)}
	start := time.Now()
	err := sub.Jobs(&sink)
	sub.Timings.add(StepDecode, time.Since(start)-sink.spent)
	sub.Timings.add(StepValidate, sink.spent)
	if err != nil {
		return nil, err
	}
	defer sub.Timings.Time(StepValidate)()
	return sink.Finish(), nil
}

// rulesFor returns what the jobs of one request are checked against.
func (a *App) rulesFor(ctx context.Context, c *Caller, owner db.Owner) plan.Rules {
	// Few jobs need a grant, so the grants are read only when one does.
	readGrants := sync.OnceValues(func() (map[batch.Grant]bool, error) { return a.db.Grants(ctx, owner.ProjectID) })
	rules := plan.Rules{
		Limits:  a.config.Limits,
		Pools:   a.config.Pools,
		Project: owner.Project,
		Granted: func(grant batch.Grant) (bool, error) {
			grants, err := readGrants()
			return grants[grant], err
		},
	}
	if a.executor != nil {
		rules.MaxArguments = a.executor.MaxArguments
		rules.Refuse = func(spec *batch.Spec, faults *validate.Faults) { a.refuse(spec, c.Admin, faults) }
	}
	return rules
}

// timedSink measures the time of validation apart from that of decoding, although they alternate job by job.
type timedSink struct {
	*plan.Builder
	spent time.Duration
}

func (t *timedSink) Add(job *decode.Job) error {
	start := time.Now()
	err := t.Builder.Add(job)
	t.spent += time.Since(start)
	return err
}

// checkSettings checks a new batch's settings against the server's config and the batch's jobs. p may be nil.
func (a *App) checkSettings(settings batch.Settings, p *plan.Plan, faults *validate.Faults) {
	nJobs := settings.NJobs
	limit := a.config.Limits.IDsPerBatch
	hasJobs := p != nil && p.Len > 0
	switch {
	case nJobs != nil && *nJobs > limit:
		faults.Addf("/n_jobs", "is more than the limit of %d job ids in a batch", limit)
	case settings.NGroups > limit:
		faults.Addf("/n_job_groups", "is more than the limit of %d in a batch", limit)
	case hasJobs && nJobs != nil && *nJobs != p.Len:
		faults.Addf("/n_jobs", "is %d, but the request has %d jobs", *nJobs, p.Len)
	}
	if hasJobs && p.FirstID > 1 {
		faults.Addf(p.IDPointer(0), "must be 1, not %d: these are the batch's first jobs", p.FirstID)
	}
	if err := a.config.Callbacks.CheckURL(settings.Callback); err != nil {
		faults.Addf("/callback", "%v", err)
	}
}

// resolveTarget finds where the bunch would go, and checks that the batch may take more work. If there is
// no place for it and the body has faults too, those come first.
func (a *App) resolveTarget(ctx context.Context, r *addRequest) (db.Target, error) {
	defer r.Timings.Time(StepValidate)()
	target, err := a.db.ResolveTarget(ctx, r.batchID, r.updateID, r.plan, a.config.Limits.IDsPerBatch)
	if err != nil && r.Faults.Len() > 0 {
		r.Faults.Absorb(err)
		return db.Target{}, r.Faults.Err()
	}
	if err != nil {
		return db.Target{}, err
	}
	if target.OwnUpdate() {
		return target, a.admitNewUpdate(ctx, r.Caller, r.owner)
	}
	return target, a.admitWork(ctx, r.owner)
}

// layOut places the jobs at the target, and finishes the checks that depend on the batch and on the ids.
// If the submission has any fault, it returns them all.
func (a *App) layOut(ctx context.Context, sub Submission, p *plan.Plan, target db.Target) (*plan.Layout, error) {
	defer sub.Timings.Time(StepValidate)()
	found, err := a.findNames(ctx, sub.Caller, target, p)
	if err != nil {
		return nil, err
	}
	p.Resolve(found, sub.Faults)
	if !p.HasOwnIDs() {
		target = target.After(p.Searched())
	}
	a.checkServicesFit(p, target.Start, sub.Faults)
	if err := sub.Quota.GrowTo(ctx, sub.Quota.Bytes()+p.LayoutBytes()); err != nil {
		return nil, err
	}
	layout := p.Place(target.Start, sub.Faults)
	if layout == nil {
		return nil, sub.Faults.Err()
	}
	return layout, a.db.CheckParents(ctx, target, layout)
}

// findNames looks up the batch's earlier jobs that the plan waits for by name.
func (a *App) findNames(ctx context.Context, c *Caller, target db.Target, p *plan.Plan) (*plan.Found, error) {
	if target.BatchID == 0 || !p.WaitsForNames() {
		return nil, nil
	}
	release, err := a.AcquireReadSlot(ctx, c)
	if err != nil {
		return nil, err
	}
	defer release()
	return a.db.FindNames(ctx, target, p.WantedNames())
}

// checkServicesFit refuses services that could never run beside their dependents.
func (a *App) checkServicesFit(p *plan.Plan, start int64, faults *validate.Faults) {
	p.CheckServicesFit(start, a.whyTooLarge(p.Project), faults)
}

// whyTooLarge returns a function that says why a project could never run some jobs together, or "".
func (a *App) whyTooLarge(project string) func([]batch.Shape) string {
	return func(shapes []batch.Shape) string {
		return cmp.Or(a.whyTooLargeForMachine(shapes), a.whyTooLargeForPools(project, shapes))
	}
}

func (a *App) whyTooLargeForMachine(shapes []batch.Shape) string {
	machine := a.executor
	if machine == nil || machine.PoolsBoundCapacity() {
		return ""
	}
	var mcpu, memory int64
	var gpus int
	for _, shape := range shapes {
		mcpu += shape.CoresMcpu * shape.Copies()
		memory += shape.MemoryBytes * shape.Copies()
		gpus += shape.GPUs()
	}
	switch {
	case mcpu > machine.Mcpu || memory > machine.MemoryBytes:
		return fmt.Sprintf("need %s cores and %s of memory, and the server has %s and %s; ask for less in resources",
			units.FormatCores(mcpu), units.FormatBytes(memory),
			units.FormatCores(machine.Mcpu), units.FormatBytes(machine.MemoryBytes))
	case gpus > machine.GPUs:
		return fmt.Sprintf("need %s, and the server has %s; `sheaf serve --gpus` sets how many",
			units.FormatGPUs(gpus), units.FormatGPUs(machine.GPUs))
	}
	return ""
}

func (a *App) whyTooLargeForPools(project string, shapes []batch.Shape) string {
	mcpuByPool := map[string]int64{}
	for _, shape := range shapes {
		mcpuByPool[shape.Pool] += shape.CoresMcpu * shape.Copies()
	}
	poolsAreBounded := a.executor != nil && a.executor.PoolsBoundCapacity()
	for _, pool := range a.config.Pools {
		limit := pool.Shares[project].LimitMcpu // 0 means no limit.
		wholePool := pool.Scaling.MaxWorkers * pool.Cores * 1000
		if poolsAreBounded && (limit == 0 || wholePool < limit) {
			limit = wholePool
		}
		if limit > 0 && mcpuByPool[pool.Name] > limit {
			return fmt.Sprintf("need %s cores in the pool %s, where the project can have at most %s",
				units.FormatCores(mcpuByPool[pool.Name]), pool.Name, units.FormatCores(limit))
		}
	}
	return ""
}
