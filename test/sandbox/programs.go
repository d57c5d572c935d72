package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

// RepoRoot returns the root of the source tree.
func RepoRoot() (string, error) {
	_, source, _, _ := runtime.Caller(0)
	workDir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for _, dir := range []string{filepath.Dir(source), workDir} {
		for ; filepath.IsAbs(dir) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			if _, err := os.Stat(filepath.Join(dir, "test", "sandbox", "sandbox.go")); err == nil {
				return dir, nil
			}
		}
	}
	return "", errors.New("cannot find the fedset source tree: run from inside it")
}

// Program returns the path of a control-plane program, from $FEDSET_SANDBOX_BIN or else bin/controlplane.
func Program(name string) (string, error) {
	dir := os.Getenv("FEDSET_SANDBOX_BIN")
	if dir == "" {
		root, err := RepoRoot()
		if err != nil {
			return "", err
		}
		dir = filepath.Join(root, "bin", "controlplane")
	}
	path, err := filepath.Abs(filepath.Join(dir, name))
	if err != nil {
		return "", err
	}
	if _, err := exec.LookPath(path); err != nil {
		return "", fmt.Errorf("%s is not in %s: run `make controlplane`, or set FEDSET_SANDBOX_BIN to a folder that has it", name, dir)
	}
	return path, nil
}

// controlPlaneProcess prepares a control-plane program, without starting it.
func (s *Sandbox) controlPlaneProcess(name, program string, args ...string) (*Process, error) {
	path, err := Program(program)
	if err != nil {
		return nil, err
	}
	// Several control planes share few cores, so trade some memory for less garbage collection.
	p := s.newProcess(name, path, args, append(os.Environ(), "GOGC=200"))
	return p, s.onStop(p.finish)
}
