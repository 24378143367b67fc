// Package sandbox runs programs under the kernel's confinement. The binary re-executes
// itself to do so, and needs no root, container or other program.
//
// Start at Spec and Start. On Linux, launch starts a supervisor (Main), which confines the program (spawn) with
// Landlock (view) and seccomp (filter), answers the calls that the filter cannot judge (mediate) and polls the limits.
package sandbox

import "io"

// Spec describes a program to run.
type Spec struct {
	Argv []string // a bare name is looked up in the program's own PATH
	// Dir is the program's working folder and HOME, which it may write. If it is empty, its temporary folder serves.
	Dir string
	// ReadOnly and Writable are the files and folders that it may use beside Dir, its private temporary folder and the system's.
	ReadOnly, Writable []string
	// State, if set, is a second folder of the program's own: it may write it, and it counts towards Limits.Disk.
	State string
	// Peers, if set, is a folder of links to folders that count towards Limits.Disk too. It gives no access to them.
	Peers string
	// Hidden are paths that it must not read even though they lie in a system folder, such as the configuration.
	Hidden  []string
	Network bool
	// Env is added to a clean environment, as NAME=value.
	Env      []string
	Settings []Setting `json:"-"`
	Limits   Limits
	// Host runs the program unconfined, as the daemon's user and with no limit but that on Output. It still gets a clean environment,
	// and its tree still ends with it. This works where there is no sandbox.
	Host bool

	Stdin io.Reader `json:"-"` // nil is empty
	// Stdout and Stderr may be the same writer, and nil discards.
	Stdout, Stderr io.Writer `json:"-"`
}

// Setting is a file that is put in the program's temporary folder, with a variable that holds its path.
type Setting struct {
	Variable string
	Member   string // if set, the variable names a folder, and this is the file's name in it
	Content  string
}

// Limits bound a program together with all that it starts. Zero is no limit. Time is bounded by the context.
type Limits struct {
	Memory    int64 // bytes
	Processes int
	Output    int64 // bytes on Stdout and Stderr together
	Disk      int64 // bytes in Dir, State, Peers and the temporary folder together
}

// Result says how a program ended.
type Result struct {
	Status int // the exit status, or 128 plus a signal's number
	// Exceeded, if a limit ended the program, names it and its value for a person or a model: "the memory limit of 1 GB".
	Exceeded string
}
