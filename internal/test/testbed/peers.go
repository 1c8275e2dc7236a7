package testbed

import (
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

// Java returns a JVM with the jars of a tool that scripts/java.sh knows. Args are the JVM's
// further options, then a main class or a .java file, then that program's arguments.
func Java(t testing.TB, tool string, args ...string) *exec.Cmd {
	t.Helper()
	classPath := []string{"-cp", filepath.Join(install(t, "java", tool), "*")}
	return exec.Command("java", slices.Concat(classPath, jvmOptions(), args)...)
}

// Python returns a Python with the libraries of scripts/python.sh.
func Python(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	return exec.Command(install(t, "python"), append([]string{"-B", "-u"}, args...)...)
}

// StartLogged is StartProcess for a program whose output matters only if the test fails. Standard output may go elsewhere.
func StartLogged(t testing.TB, name string, cmd *exec.Cmd) *Process {
	t.Helper()
	log := filepath.Join(t.TempDir(), "output.log")
	p := spawnLogged(t, cmd, log)
	t.Cleanup(func() {
		if p.Kill(); t.Failed() {
			t.Logf("the last output of %s:\n%s", name, logTail(log, 60))
		}
	})
	return p
}
