package kube

import (
	"errors"
	"path"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/executor/kube/podfiles"
	"example.com/sheaf/batch/executor/kube/podsupervisor"
	"example.com/sheaf/batch/executor/transfer"
)

const (
	signalVolume = "signal"
	stateVolume  = "state"

	copierMemory = 256 << 20
	// copierHeap makes Go collect its garbage before the container reaches copierMemory.
	copierHeap = copierMemory * 3 / 4
)

// filePlan is what an attempt's pod copies. Without a helper image nothing can keep the files of a
// job that names no outputs, and such a job runs all the same.
func (c Config) filePlan(a executor.Attempt) transfer.Plan {
	plan := transfer.PlanFor(a)
	if !c.copiesFiles() {
		plan.KeepIn = ""
	}
	return plan
}

// hasFiles reports whether the attempt has inputs or outputs to copy. Only then does its pod get
// a pod supervisor, which comes from the same helper image as the copiers.
func (c Config) hasFiles(a executor.Attempt) bool {
	plan := c.filePlan(a)
	return len(plan.Inputs) > 0 || plan.HasOutputs()
}

func copiesOutputs(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == outputsContainer })
}

// addCopiers adds the containers that copy files. Only they get the attempt's token.
//
// The one for outputs starts with the job's and waits for annotationOutputs, which it sees as a
// file. It could not simply come after the job: Kubernetes starts nothing after a container that
// failed, and the pod supervisor would need the token inside the job's container. For a job that names
// no outputs, the pod supervisor's file that says that the job has ended will do, and comes seconds sooner.
func (c Config) addCopiers(pod *corev1.Pod, a executor.Attempt, files executor.Files) error {
	if !c.hasFiles(a) {
		return nil
	}
	if !c.copiesFiles() {
		return errors.New("the job's files " + cannotCopy)
	}
	c.addInputsCopier(pod, a, files)
	if c.filePlan(a).HasOutputs() {
		c.addOutputsCopier(pod, a, files)
	}
	return nil
}

// addInputsCopier adds a container that also installs the pod supervisor, which saves starting another.
func (c Config) addInputsCopier(pod *corev1.Pod, a executor.Attempt, files executor.Files) {
	plan := c.filePlan(a)
	plan.Outputs = nil
	copier := c.copier(pod, files, inputsContainer, podfiles.InputsCommand, plan)
	copier.Env = append(copier.Env, corev1.EnvVar{Name: podfiles.InstallVar, Value: podsupervisor.Path})
	writable := supervisorMount
	writable.ReadOnly = false
	copier.VolumeMounts = append(copier.VolumeMounts, writable)
	pod.Spec.InitContainers = []corev1.Container{copier}
}

func (c Config) addOutputsCopier(pod *corev1.Pod, a executor.Attempt, files executor.Files) {
	plan := c.filePlan(a)
	plan.Inputs = nil
	copier := c.copier(pod, files, outputsContainer, podfiles.OutputsCommand, plan)

	folder, file := path.Split(podfiles.SignalPath)
	signal := corev1.VolumeSource{DownwardAPI: annotationAsFile(annotationOutputs, file)}
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: signalVolume, VolumeSource: signal})
	signalMount := corev1.VolumeMount{Name: signalVolume, MountPath: path.Clean(folder), ReadOnly: true}
	// The container for inputs leaves its snapshot of them beside the pod supervisor.
	copier.VolumeMounts = append(copier.VolumeMounts, signalMount, supervisorMount)
	if plan.KeepIn != "" {
		state := corev1.VolumeMount{Name: stateVolume, MountPath: path.Dir(podsupervisor.EndedPath)}
		mountEmptyDir(pod, &pod.Spec.Containers[0], state)
		copier.VolumeMounts = append(copier.VolumeMounts, state)
	}
	pod.Spec.Containers = append(pod.Spec.Containers, copier)
}

// copier describes a container that runs one of the commands of package podfiles.
func (c Config) copier(
	pod *corev1.Pod, files executor.Files, name, command string, plan transfer.Plan,
) corev1.Container {
	access := podfiles.Access{
		ServerURL:   c.ServerURL,
		ServerCA:    c.ServerCA,
		Token:       files.Token(),
		GCSEmulator: c.GCSEmulator,
	}
	if c.WorkloadIdentity {
		// This is "" for the namespace's default account, which nobody has granted to the job.
		access.ServiceAccount = pod.Spec.ServiceAccountName
	}
	env := append(access.Vars(), batch.Var{Name: "GOMEMLIMIT", Value: strconv.Itoa(copierHeap)})
	copier := corev1.Container{
		Name:                     name,
		Image:                    c.HelperImage,
		ImagePullPolicy:          c.PullPolicy,
		WorkingDir:               "/",
		Args:                     literals(append([]string{command}, plan.Args()...)),
		Env:                      envVars(env),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		// It asks for nothing, because it works only while the job's own share is idle. Any more
		// would keep a job from a node that it exactly fills.
		Resources: corev1.ResourceRequirements{
			Requests: cpuAndMemory(0, 0),
			Limits:   cpuAndMemory(1000, copierMemory),
		},
		// Root with this one capability can read what the job's user wrote, whoever that is.
		SecurityContext: &corev1.SecurityContext{
			RunAsUser:                new(int64(0)),
			AllowPrivilegeEscalation: new(false),
			ReadOnlyRootFilesystem:   new(true),
			Capabilities: &corev1.Capabilities{
				Drop: []corev1.Capability{"ALL"},
				Add:  []corev1.Capability{"DAC_OVERRIDE"},
			},
		},
	}
	for _, mount := range pod.Spec.Containers[0].VolumeMounts {
		if mount.MountPath == batch.ScratchPath || mount.MountPath == batch.CredentialsPath {
			copier.VolumeMounts = append(copier.VolumeMounts, mount)
		}
	}
	return copier
}
