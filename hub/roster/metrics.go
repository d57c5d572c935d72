package roster

import "github.com/prometheus/client_golang/prometheus"

var (
	memberReady = prometheus.NewDesc("fedset_member_ready",
		"1 while the hub hears the member's agent, else 0.", []string{"cluster"}, nil)
	memberWrittenOff = prometheus.NewDesc("fedset_member_written_off",
		"1 for a silent member that the fleet has given up on, else 0.", []string{"cluster"}, nil)
)

// DescribeMetrics sends the descriptions of this package's metrics.
func DescribeMetrics(descs chan<- *prometheus.Desc) {
	descs <- memberReady
	descs <- memberWrittenOff
}

// collector reads the roster at each scrape, so a member's series go when it does.
type collector struct{ roster *Roster }

func (collector) Describe(descs chan<- *prometheus.Desc) { DescribeMetrics(descs) }

func (c collector) Collect(out chan<- prometheus.Metric) {
	for _, m := range c.roster.Members() {
		flag := func(desc *prometheus.Desc, on bool) {
			var value float64
			if on {
				value = 1
			}
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, m.Cluster.Name)
		}
		flag(memberReady, m.Health.Heard)
		flag(memberWrittenOff, m.Health.WrittenOff)
	}
}
