package sandbox

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const parentVariable = "SANDBOX_TEST_PARENT"

// With parentVariable set, the test program plays a parent that waits to be killed.
func init() {
	if os.Getenv(parentVariable) == "" {
		return
	}
	child := exec.Command("sleep", "600")
	child.Stdout = os.Stdout
	if _, err := launch(child); err != nil {
		os.Exit(1)
	}
	fmt.Println("started")
	time.Sleep(10 * time.Minute)
}

func TestChildDiesWithItsParent(t *testing.T) {
	output, input, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, output.Close()) })
	require.NoError(t, output.SetDeadline(time.Now().Add(2*time.Minute)))
	parent := exec.Command(os.Args[0])
	parent.Env, parent.Stdout = append(os.Environ(), parentVariable+"=1"), input
	r, err := launch(parent)
	require.NoError(t, err)
	require.NoError(t, input.Close())
	_, err = bufio.NewReader(output).ReadString('\n')
	require.NoError(t, err)

	require.NoError(t, parent.Process.Kill())
	<-r.done
	_, err = io.ReadAll(output)
	require.NoError(t, err, "the child still holds the pipe")
}

func TestChildOutlivesTheThreadThatAskedForIt(t *testing.T) {
	p := &Process{Name: "sleep", LogFile: t.TempDir() + "/log", path: "sleep", args: []string{"600"}}
	for range 20 {
		started := make(chan error)
		go func() {
			// A goroutine that ends while locked takes its thread with it.
			runtime.LockOSThread()
			started <- p.Start()
		}()
		require.NoError(t, <-started)
	}
	require.NotZero(t, p.PID())
	require.NoError(t, p.finish())
}

func TestProcessThatEndsByItselfIsReported(t *testing.T) {
	p := &Process{Name: "quitter", LogFile: t.TempDir() + "/log", path: "sh", args: []string{"-c", "echo last words; exit 3"}}
	require.NoError(t, p.Start())
	require.Eventually(t, func() bool { return p.PID() == 0 }, time.Minute, pollInterval)
	err := p.finish()
	require.ErrorContains(t, err, "exit status 3")
	require.ErrorContains(t, err, "last words")
}
