package operate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/condition"
	"github.com/fedset/fedset/internal/revision"
	"github.com/fedset/fedset/placement/fleet"
)

const (
	changeCause = "kubernetes.io/change-cause"
	maxCell     = 200
)

// History is the stored revisions of a set.
type History struct {
	set *workloads.InstanceSet
	// entries are sorted by number.
	entries []entry
}

type entry struct {
	fleet.Revision
	number      int64
	name, cause string
	created     time.Time
}

// History reads a set's revisions, on a hub or in a member.
func (o Operator) History(ctx context.Context, set *workloads.InstanceSet) (*History, error) {
	var list appsv1.ControllerRevisionList
	if err := o.Client.List(ctx, &list, client.InNamespace(set.Namespace), client.MatchingLabels{workloads.SetLabel: set.Name}); err != nil {
		return nil, fmt.Errorf("listing the revisions of %s: %w", set.Name, err)
	}
	h := &History{set: set}
	for i := range list.Items {
		stored := &list.Items[i]
		// A hub finds history by name, which a restore keeps, and a member by owner.
		if !Federated(set) && !metav1.IsControlledBy(stored, set) {
			continue
		}
		data, err := decodeRevision(stored.Data.Raw)
		if err != nil {
			o.progressf("warning: skipping ControllerRevision %s: %v", stored.Name, err)
			continue
		}
		h.entries = append(h.entries, entry{
			Revision: data, number: stored.Revision, name: stored.Name, cause: stored.Annotations[changeCause], created: stored.CreationTimestamp.Time,
		})
	}
	slices.SortFunc(h.entries, func(a, b entry) int { return cmp.Or(cmp.Compare(a.number, b.number), cmp.Compare(a.name, b.name)) })
	return h, nil
}

// decodeRevision reads a hub's format, or a member's, which has the shape of a set.
func decodeRevision(raw []byte) (fleet.Revision, error) {
	var data struct {
		fleet.Revision
		Spec workloads.InstanceSetSpec `json:"spec"`
	}
	if err := json.Unmarshal(raw, &data); err != nil {
		return fleet.Revision{}, err
	}
	if len(data.Template.Components) == 0 {
		data.Template = data.Spec.InstanceTemplate
	}
	if len(data.Template.Components) == 0 {
		return fleet.Revision{}, errors.New("it holds no template")
	}
	return data.Revision, nil
}

func (h *History) named(name string) *entry {
	if i := slices.IndexFunc(h.entries, func(e entry) bool { return e.name == name }); i >= 0 {
		return &h.entries[i]
	}
	return nil
}

func (h *History) numbered(number int64) (*entry, error) {
	if i := slices.IndexFunc(h.entries, func(e entry) bool { return e.number == number }); i >= 0 {
		return &h.entries[i], nil
	}
	return nil, fmt.Errorf("%s has no revision %d; see `fedset rollout history %[1]s -n %[3]s`", h.set.Name, number, h.set.Namespace)
}

// WriteTable lists the revisions, oldest first.
func (h *History) WriteTable(w io.Writer, now time.Time) error {
	rows := []string{"REVISION\tNAME\tSTATE\tIMAGES\tAGE\tCHANGE-CAUSE"}
	for i := range h.entries {
		e := &h.entries[i]
		var marks []string
		if e.name == h.set.Status.CurrentRevision {
			marks = append(marks, "current")
		}
		if e.name == h.set.Status.UpdateRevision {
			marks = append(marks, "update")
		}
		rows = append(rows, fmt.Sprintf("%d\t%s\t%s\t%s\t%s\t%s", e.number, e.name, cmp.Or(strings.Join(marks, ","), "-"),
			condition.Clip(images(&e.Template), maxCell), duration.HumanDuration(now.Sub(e.created)), condition.Clip(cmp.Or(e.cause, "<none>"), maxCell)))
	}
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	_, err := fmt.Fprintln(table, strings.Join(rows, "\n"))
	return errors.Join(err, table.Flush())
}

// WriteRevision prints one revision's template as YAML, with the overrides that belong to it.
func (h *History) WriteRevision(w io.Writer, number int64) error {
	e, err := h.numbered(number)
	if err != nil {
		return err
	}
	data, err := yaml.JSONToYAML(revision.Canonical(e.Revision))
	if err != nil {
		return err
	}
	_, err = w.Write(data)
	return err
}

func images(template *workloads.InstanceSpec) string {
	var all []string
	for i := range template.Components {
		pod := &template.Components[i].Template.Spec
		for _, containers := range [][]corev1.Container{pod.Containers, pod.InitContainers} {
			for j := range containers {
				all = append(all, containers[j].Image)
			}
		}
	}
	slices.Sort(all)
	return strings.Join(slices.Compact(all), ",")
}
