//go:build !linux

package sandbox

import "syscall"

// childAttributes leave a child in its parent's process group. Only Linux can tie a child to its parent's life;
// elsewhere, this at least lets Ctrl-C reach it.
func childAttributes() *syscall.SysProcAttr {
	return nil
}
