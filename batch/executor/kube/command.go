package kube

import (
	"path"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/executor/kube/podsupervisor"
	"example.com/sheaf/batch/executor/script"
)

const (
	homeVolume = "home"
	// spareHome is for a job whose image gives its user no HOME that can be written. Only a process
	// in the container can tell, and a HOME that works must stay: images keep settings there.
	spareHome = podsupervisor.OwnDir + "/home"
	// useSpareHome is sh code that does for a script what the pod supervisor does for any command.
	useSpareHome = `[ -w "$HOME" ] || export HOME=` + spareHome + `; exec "$@"`

	supervisorVolume = "supervisor"
	// supervisorMemory is added to the limit of the job's container, so that the job keeps all of its own.
	supervisorMemory = 16 << 20
)

// supervisorMount shows a container the volume that holds the pod supervisor.
var supervisorMount = corev1.VolumeMount{
	Name:      supervisorVolume,
	MountPath: path.Dir(podsupervisor.Path),
	ReadOnly:  true,
}

// launchOf leaves the choice of a shell to the moment when the image starts.
func launchOf(spec *batch.Spec) script.Launch {
	return script.Prepare(spec.Command, nil, scriptPath)
}

// setCommand gives the job's container its command, and the volumes which that needs.
func (c Config) setCommand(pod *corev1.Pod, job *corev1.Container, a executor.Attempt, timeout time.Duration) {
	launch := launchOf(a.Spec)
	if launch.File != "" {
		mountScript(pod, job, launch.File)
	}

	argv := launch.Argv
	startsWithShell := len(a.Spec.Command.Argv) == 0 && argv[0] == script.PlainShell
	setsHome := slices.ContainsFunc(slices.Concat(a.Spec.Env, a.Env), func(v batch.Var) bool { return v.Name == "HOME" })
	home := ""
	if !setsHome && (startsWithShell || c.hasFiles(a)) {
		home = spareHome
		mountEmptyDir(pod, job, corev1.VolumeMount{Name: homeVolume, MountPath: home})
	}

	switch {
	case c.hasFiles(a):
		supervised := podsupervisor.Job{
			Argv:      argv,
			Plan:      c.filePlan(a),
			Timeout:   timeout,
			Grace:     c.KillGrace,
			SpareHome: home,
		}
		supervised.Plan.Inputs = nil
		argv = append([]string{podsupervisor.Path, podsupervisor.Command}, supervised.Args()...)
		mountEmptyDir(pod, job, supervisorMount)
		job.Resources.Limits[corev1.ResourceMemory] = bytesOf(a.Granted.MemoryBytes + supervisorMemory)
		pod.Annotations[annotationSupervised] = "true"
	case home != "":
		argv = append([]string{script.PlainShell, "-c", useSpareHome, "sh"}, argv...)
	}
	job.Command = literals(argv)
}

func mountEmptyDir(pod *corev1.Pod, container *corev1.Container, mount corev1.VolumeMount) {
	source := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: mount.Name, VolumeSource: source})
	container.VolumeMounts = append(container.VolumeMounts, mount)
}
