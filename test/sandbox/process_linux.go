package sandbox

import "syscall"

// childAttributes make a child die with its parent. Its own process group keeps Ctrl-C from it, so that the parent
// stops its children in order.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
