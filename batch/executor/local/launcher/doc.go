// Package launcher starts jobs in a view of the file system that bubblewrap has built once.
//
// Building a view takes several times as long as a short job. So bubblewrap runs a launcher in it, which is a second
// copy of the running program, and the launcher stays. It does one thing: it forks an init for each job, in
// namespaces that no other job has had. The init gets its instructions from the server, so the launcher never holds
// anything of a job's.
//
//	server ─┬─ launcher          main_linux.go, and launcher_linux.go for the server's side
//	        ├─ init ── command   init_linux.go, and job.go for the server's side
//	        └─ init              a spare, which waits for the next job
//
// An init is a fork of a Go program, and has none of the runtime's threads. It can make system calls and little else.
// The server therefore writes its instructions as a list of system calls (steps_linux.go), in the form in which they
// are to lie in its memory (program_linux.go). They mount the job's own folders, make the view the root folder, and
// give up privileges. The init then starts the command, reaps the job's processes, and reports how the command ended.
package launcher
