package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"runtime"
	"time"
)

const (
	tinyJobs  = 3000
	chainJobs = 500
	// filesJobs is how many jobs run before the store's files are counted.
	filesJobs = 20_000
)

// These are the parts of the sections that run short jobs.
const (
	asAdmin = "admin"
	asUser  = "user"
	inImage = "image"

	againstXargs      = "xargs"
	againstHyperQueue = "hyperqueue"
)

var (
	variants     = []string{asAdmin, asUser, inImage}
	variantWords = map[string]string{asUser: " as an ordinary user", inImage: " in a cached image"}
)

// trueJobs has no least size, unlike bench.size, since no page of these jobs is read.
func (b *bench) trueJobs(full int) shortJobs {
	return shortJobs{Count: max(b.scaled(full), 2), Command: []string{"true"}, Cores: runtime.NumCPU()}
}

func (b *bench) echoJobs(full int) shortJobs {
	w := b.trueJobs(full)
	w.Command = []string{"echo", "hello"}
	w.Output = "hello\n"
	return w
}

func measureTiny(ctx context.Context, b *bench) error {
	return b.measureVariants(ctx, "`tiny`", b.trueJobs(tinyJobs), 0.7)
}

func measureEcho(ctx context.Context, b *bench) error {
	return b.measureVariants(ctx, "`echo`", b.echoJobs(tinyJobs), 0.8)
}

// measureVariants compares all the variants of a round with the same run of each peer.
func (b *bench) measureVariants(ctx context.Context, name string, w shortJobs, adminTarget float64) error {
	var contenders []contender
	for _, variant := range b.parts {
		image := ""
		if variant == inImage {
			registry, err := serveImage(w.Command[0])
			if err != nil {
				b.report(skippedRow(name+variantWords[inImage], err.Error()))
				continue
			}
			defer registry.close()
			image = registry.image
		}
		run := func() (sample, error) { return b.runOnFreshServer(ctx, w, variant == asUser, image) }
		contenders = append(contenders, contender{variant, run})
	}
	ours := contenders
	if len(ours) == 0 {
		return nil
	}
	if why := b.whyNoHyperQueue(ctx); why != "" {
		b.report(skippedRow(name+", against HyperQueue", why))
	} else {
		contenders = append(contenders, contender{againstHyperQueue, func() (sample, error) { return b.hyperQueue(ctx, w) }})
	}
	contenders = append(contenders, contender{againstXargs, func() (sample, error) { return xargs(ctx, w) }})
	samples, err := b.inTurns(contenders...)
	if err != nil {
		return err
	}

	for _, variant := range ours {
		work := name + variantWords[variant.name]
		target := 1.0
		if variant.name == asAdmin {
			target = adminTarget
		}
		if peer := samples[againstHyperQueue]; peer != nil {
			b.report(perJobRow(work+", against HyperQueue", samples[variant.name], peer).atMost(target))
		}
		b.report(perJobRow(work+", against `xargs`", samples[variant.name], samples[againstXargs]))
	}
	return nil
}

func measureChain(ctx context.Context, b *bench) error {
	w := b.trueJobs(chainJobs)
	w.Chained = true
	contenders := []contender{{"Sheaf", func() (sample, error) { return b.runOnFreshServer(ctx, w, false, "") }}}
	if b.wants(againstXargs) {
		contenders = append(contenders, contender{againstXargs, func() (sample, error) { return xargs(ctx, w) }})
	}
	// HyperQueue takes so long for a link that a fifth of the chain shows it.
	shorter := w
	shorter.Count = max(w.Count/5, 2)
	hyperQueueWork := fmt.Sprintf("`chain`, against HyperQueue with %d links", shorter.Count)
	if b.wants(againstHyperQueue) {
		if why := b.whyNoHyperQueue(ctx); why != "" {
			b.report(skippedRow(hyperQueueWork, why))
		} else {
			run := func() (sample, error) { return b.hyperQueue(ctx, shorter) }
			contenders = append(contenders, contender{againstHyperQueue, run})
		}
	}
	samples, err := b.inTurns(contenders...)
	if err != nil {
		return err
	}
	if peer := samples[againstXargs]; peer != nil {
		b.report(perJobRow("`chain`, against `xargs`", samples["Sheaf"], peer).atMost(4))
	}
	if peer := samples[againstHyperQueue]; peer != nil {
		b.report(perJobRow(hyperQueueWork, samples["Sheaf"], peer))
	}
	return nil
}

func perJobRow(work string, ours, peer []sample) row {
	return ratioRow(work, "ms a job", valuesOf(ours, sample.msPerJob), valuesOf(peer, sample.msPerJob))
}

// measureFiles runs once, since it counts and does not time.
func measureFiles(ctx context.Context, b *bench) error {
	s, err := b.serveDefault(ctx, "local")
	if err != nil {
		return err
	}
	w := b.echoJobs(filesJobs)
	if _, err := s.runJobs(ctx, w, ""); err != nil {
		return err
	}
	s.stop() // Whatever it has put off writing is then in the store.
	files, size, err := countFiles(s.store())
	if err != nil {
		return err
	}
	work := fmt.Sprintf("files in the store after %s `echo` jobs", formatCount(w.Count))
	b.report(newRow(work, "%s (%s KiB in all)", files, size/1024).withTarget("under 200", files < 200))
	return nil
}

// runOnFreshServer runs jobs under the default settings. image is "" for none.
func (b *bench) runOnFreshServer(ctx context.Context, w shortJobs, ordinaryUser bool, image string) (sample, error) {
	s, err := b.serveDefault(ctx, "local")
	if err != nil {
		return sample{}, err
	}
	defer s.stop()
	owner := s.client
	if ordinaryUser {
		owner, err = s.newUser(ctx)
		if err != nil {
			return sample{}, err
		}
	}
	if image != "" {
		first := w
		first.Count = 1
		if _, err := owner.runJobs(ctx, first, image); err != nil {
			return sample{}, fmt.Errorf("pulling the image: %w", err)
		}
	}
	return owner.runJobs(ctx, w, image)
}

// newUser returns the client of a user who is not an administrator.
func (c client) newUser(ctx context.Context) (client, error) {
	if err := c.post(ctx, "/users", encode(object{"name": "pat", "projects": []string{"default"}})); err != nil {
		return client{}, err
	}
	text, err := c.send(ctx, http.MethodPost, "/users/pat/tokens", nil)
	if err != nil {
		return client{}, err
	}
	var created struct{ Token string }
	err = json.Unmarshal(text, &created)
	c.token = created.Token
	return c, err
}

// runJobs times jobs from their submission to the end of the last, and then checks the last one's log.
func (c client) runJobs(ctx context.Context, w shortJobs, image string) (sample, error) {
	jobs := make([]object, w.Count)
	for i := range jobs {
		jobs[i] = object{"command": w.Command}
		if image != "" {
			jobs[i]["image"] = image
		}
		if w.Chained {
			jobs[i]["job_id"] = i + 1
		}
		if w.Chained && i > 0 {
			jobs[i]["parent_ids"] = []int{i}
		}
	}
	body := encode(object{"jobs": jobs})
	start := time.Now()
	created, err := c.create(ctx, body)
	if err != nil {
		return sample{}, err
	}
	if err := c.awaitSuccess(ctx, created.batchPath(), w.Count); err != nil {
		return sample{}, err
	}
	ran := sample{jobs: w.Count, elapsed: time.Since(start)}

	log, err := c.send(ctx, http.MethodGet, fmt.Sprintf("%s/jobs/%d/log", created.batchPath(), w.Count), nil)
	if err == nil && string(log) != w.Output {
		err = fmt.Errorf("the last job's log is %q, want %q", log, w.Output)
	}
	return ran, err
}
