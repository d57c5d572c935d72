//go:build bench

// Package bench_test measures what fedset costs, on the sandbox's real API servers. It needs Linux.
//
// Counts, memory and safety are steady, so they are asserted. Times are only reported.
package bench_test

import (
	"errors"
	"net/http"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/go-logr/logr"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/fedset/fedset/test/sandbox"
)

const mebibyte = 1 << 20

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	os.Exit(m.Run())
}

// atTwoSizes runs a benchmark at a tenth of its size and in full, to show how its cost grows.
func atTwoSizes(b *testing.B, run func(b *testing.B, tenths int)) {
	b.Run("tenth", func(b *testing.B) { run(b, 1) })
	b.Run("full", func(b *testing.B) { run(b, 10) })
}

// report adds a figure to the result, and hides the benchmark's own time, which is mostly set-up.
func report[N int | float64](b *testing.B, value N, unit string) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(value), unit)
	b.Cleanup(func() {
		// A failed benchmark prints no result.
		if b.Failed() {
			b.Log(value, unit)
		}
	})
}

// reportTime is report for a time that has a target. A busy machine can miss it, so that fails nothing.
func reportTime(b *testing.B, value, target float64, unit string) {
	if report(b, value, unit); value > target {
		b.Logf("MISSED: %.2f %s, and the target is %v", value, unit, target)
	}
}

// peakMiB is the most resident memory that a process has had.
func peakMiB(b *testing.B, p *sandbox.Process) float64 {
	proc, err := procfs.NewProc(p.PID())
	require.NoError(b, err)
	status, err := proc.NewStatus()
	require.NoError(b, err)
	return float64(status.VmHWM) / mebibyte
}

func cpuSeconds(b *testing.B, p *sandbox.Process) float64 {
	proc, err := procfs.NewProc(p.PID())
	require.NoError(b, err)
	stat, err := proc.Stat()
	require.NoError(b, err)
	return stat.CPUTime()
}

// metric sums the samples of a counter or gauge: all, or those with a label of that value.
func metric(t require.TestingT, p *sandbox.Process, name, label string) (sum float64) {
	response, err := (&http.Client{Timeout: time.Minute}).Get(p.MetricsURL)
	require.NoError(t, err)
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(response.Body)
	require.NoError(t, errors.Join(err, response.Body.Close()))
	require.NotNil(t, families[name], "%s has no metric %s", p.Name, name)
	for _, m := range families[name].GetMetric() {
		if label == "" || slices.ContainsFunc(m.GetLabel(), func(l *dto.LabelPair) bool { return l.GetValue() == label }) {
			sum += m.GetCounter().GetValue() + m.GetGauge().GetValue()
		}
	}
	return sum
}

// meter counts the writes to some clusters from the moment that it is made, Leases apart.
type meter struct {
	b    *testing.B
	from map[*sandbox.Cluster]int
}

func newMeter(b *testing.B, clusters ...*sandbox.Cluster) *meter {
	m := &meter{b: b, from: map[*sandbox.Cluster]int{}}
	for _, c := range clusters {
		writes, err := c.Writes()
		require.NoError(b, err)
		m.from[c] = len(writes)
	}
	return m
}

func (m *meter) writes() (all sandbox.Writes) {
	for c, from := range m.from {
		writes, err := c.Writes()
		require.NoError(m.b, err)
		all = append(all, writes[from:]...)
	}
	return all.Except(sandbox.WriteFilter{Resource: "leases"})
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}
