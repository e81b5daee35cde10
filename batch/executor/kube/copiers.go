package kube

import (
	"errors"
	"path"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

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

	// olderLeader is a verdict that a pod with outputs bears from its creation, and that only a server
	// from before outputs were staged heeds. If one took over during an upgrade, it would otherwise
	// record a success and publish nothing.
	olderLeader = "an older version of Sheaf, which cannot publish this pod's outputs, took over"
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

// hasFiles is true of the jobs that get a supervisor. They need the helper image in any case.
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
// failed, and the supervisor would need the token inside the job's container. For a job that names
// no outputs, the supervisor's word that the job has ended will do, and comes seconds sooner.
func (c Config) addCopiers(pod *corev1.Pod, a executor.Attempt, files executor.Files) error {
	if !c.hasFiles(a) {
		return nil
	}
	if !c.copiesFiles() {
		return errors.New("the job's files " + cannotCopy)
	}
	inputs, outputs := c.filePlan(a), c.filePlan(a)
	inputs.Outputs, outputs.Inputs = nil, nil

	// The container for inputs also brings the supervisor, which saves starting another.
	first := c.copier(pod, files, inputsContainer, podfiles.InputsCommand, inputs)
	first.Env = append(first.Env, corev1.EnvVar{Name: podfiles.InstallVar, Value: podsupervisor.Path})
	first.VolumeMounts = append(first.VolumeMounts, corev1.VolumeMount{Name: supervisorVolume, MountPath: path.Dir(podsupervisor.Path)})
	pod.Spec.InitContainers = []corev1.Container{first}

	if outputs.HasOutputs() {
		folder, file := path.Split(podfiles.SignalPath)
		signal := corev1.VolumeSource{DownwardAPI: annotationAsFile(annotationOutputs, file)}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: signalVolume, VolumeSource: signal})
		copier := c.copier(pod, files, outputsContainer, podfiles.OutputsCommand, outputs)
		copier.VolumeMounts = append(copier.VolumeMounts, corev1.VolumeMount{Name: signalVolume, MountPath: path.Clean(folder), ReadOnly: true})
		// The container for inputs leaves its snapshot of them beside the supervisor.
		copier.VolumeMounts = append(copier.VolumeMounts, corev1.VolumeMount{Name: supervisorVolume, MountPath: path.Dir(podsupervisor.Path), ReadOnly: true})
		if outputs.KeepIn != "" {
			state := corev1.VolumeMount{Name: stateVolume, MountPath: path.Dir(podsupervisor.EndedPath)}
			mountEmptyDir(pod, &pod.Spec.Containers[0], state)
			copier.VolumeMounts = append(copier.VolumeMounts, state)
		}
		pod.Spec.Containers = append(pod.Spec.Containers, copier)
		pod.Annotations[annotationStopped], pod.Annotations[annotationWhy] = string(batch.OutcomeLost), olderLeader
	}
	return nil
}

func (c Config) copier(pod *corev1.Pod, files executor.Files, name, command string, plan transfer.Plan) corev1.Container {
	access := podfiles.Access{ServerURL: c.ServerURL, ServerCA: c.ServerCA, Token: files.Token(), GCSEmulator: c.GCSEmulator}
	env := append(access.Vars(), batch.Var{Name: "GOMEMLIMIT", Value: strconv.Itoa(copierHeap)})
	copier := corev1.Container{
		Name: name, Image: c.HelperImage, ImagePullPolicy: c.PullPolicy, WorkingDir: "/",
		Args: literals(append([]string{command}, plan.Args()...)), Env: envVars(env),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		// It asks for nothing, because it works only while the job's own share is idle. Any more
		// would keep a job from a node that it exactly fills.
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("0"), corev1.ResourceMemory: bytesOf(0)},
			Limits:   corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1"), corev1.ResourceMemory: bytesOf(copierMemory)},
		},
		// Root with this one capability can read what the job's user wrote, whoever that is.
		SecurityContext: &corev1.SecurityContext{
			RunAsUser: new(int64(0)), AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}, Add: []corev1.Capability{"DAC_OVERRIDE"}},
		},
	}
	for _, mount := range pod.Spec.Containers[0].VolumeMounts {
		if mount.MountPath == batch.ScratchPath || mount.MountPath == batch.CredentialsPath {
			copier.VolumeMounts = append(copier.VolumeMounts, mount)
		}
	}
	return copier
}
