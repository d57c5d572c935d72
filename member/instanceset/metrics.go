package instanceset

import (
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

var updates = prometheus.NewCounterVec(prometheus.CounterOpts{
	Name: "fedset_instance_updates_total",
	Help: "Instances sent to another revision, by method: in_place, recreate_pods or recreate_instance.",
}, []string{"namespace", "set", "method"})

// updateMethods holds the method label for the reason of each update's event.
var updateMethods = map[string]string{
	"UpdatingInPlace":    "in_place",
	"RecreatingPods":     "recreate_pods",
	"RecreatingInstance": "recreate_instance",
}

// A process that runs no set, such as a standby, has no series.
func init() { metrics.Registry.MustRegister(updates) }

// DescribeMetrics sends the descriptions of this package's metrics.
func DescribeMetrics(descs chan<- *prometheus.Desc) { updates.Describe(descs) }

// startCounting makes a set's series at zero, so that their first increase shows.
func startCounting(set types.NamespacedName) {
	for _, method := range updateMethods {
		updates.WithLabelValues(set.Namespace, set.Name, method)
	}
}

func stopCounting(set types.NamespacedName) {
	for _, method := range updateMethods {
		updates.DeleteLabelValues(set.Namespace, set.Name, method)
	}
}

func (p *pass) countUpdate(reason string) {
	updates.WithLabelValues(p.set.Namespace, p.set.Name, updateMethods[reason]).Inc()
}
