package dashboard

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
)

const (
	clustersPerPage = 12
	setsPerPage     = 25
)

// query is what the page asks to see.
type query struct {
	// words must all be found in a row.
	words []string
	// levels are those to show. Nil shows all.
	levels               []level
	cluster              string
	clusterPage, setPage int
}

var filters = map[string][]level{"": nil, "problems": {blocked, degraded}, "working": {working}, "healthy": {healthy}}

func parseQuery(values url.Values) (query, error) {
	levels, ok := filters[values.Get("show")]
	if !ok {
		return query{}, fmt.Errorf("show is %q: use problems, working or healthy", values.Get("show"))
	}
	q := query{words: strings.Fields(strings.ToLower(values.Get("search"))), levels: levels, cluster: values.Get("cluster")}
	for name, page := range map[string]*int{"clusters": &q.clusterPage, "sets": &q.setPage} {
		var err error
		if *page, err = strconv.Atoi(cmp.Or(values.Get(name), "0")); err != nil || *page < 0 {
			return query{}, fmt.Errorf("%s is %q: use a page number from 0", name, values.Get(name))
		}
	}
	return q, nil
}

func (q query) matches(s standing) bool {
	if q.levels != nil && !slices.Contains(q.levels, s.Level) {
		return false
	}
	text := strings.ToLower(s.Name + " " + s.Reason + " " + s.Message)
	return !slices.ContainsFunc(q.words, func(word string) bool { return !strings.Contains(text, word) })
}

// view is one answer to the page.
type view struct {
	Hub       string           `json:"hub"`
	Namespace string           `json:"namespace"`
	Stale     string           `json:"stale"`
	Summary   summary          `json:"summary"`
	Clusters  page[clusterRow] `json:"clusters"`
	Sets      page[setRow]     `json:"sets"`
}

// summary covers the whole fleet, whatever the query.
type summary struct {
	Clusters      int `json:"clusters"`
	ReadyClusters int `json:"readyClusters"`
	// GPUs and FreeGPUs are those of Ready members.
	GPUs        int64            `json:"gpus"`
	FreeGPUs    int64            `json:"freeGPUs"`
	SetsByLevel [healthy + 1]int `json:"setsByLevel"`
	Desired     int64            `json:"desired"`
	Available   int64            `json:"available"`
	Unplaced    int64            `json:"unplaced"`
	Unknown     int64            `json:"unknown"`
}

type page[T any] struct {
	Rows  []T `json:"rows"`
	Page  int `json:"page"`
	Pages int `json:"pages"`
	Total int `json:"total"`
}

// newPage cuts out a page, or the last one if rows have gone since it was chosen.
func newPage[T any](rows []T, number, size int) page[T] {
	pages := max((len(rows)+size-1)/size, 1)
	number = min(number, pages-1)
	return page[T]{Rows: append([]T{}, rows[number*size:min((number+1)*size, len(rows))]...), Page: number, Pages: pages, Total: len(rows)}
}

func (s standing) compare(other standing) int {
	return cmp.Or(cmp.Compare(s.Level, other.Level), cmp.Compare(s.Name, other.Name))
}

func newView(fleet Fleet, q query) view {
	sum := summary{Clusters: len(fleet.Clusters)}
	replicas := map[string]int64{}
	var sets []setRow
	for _, set := range fleet.Sets {
		row := newSetRow(set)
		sum.SetsByLevel[row.Level]++
		sum.Desired += int64(row.Desired)
		// One set's surge does not make up for another's shortfall.
		sum.Available += int64(min(row.Available, row.Desired))
		sum.Unplaced += int64(row.Unplaced)
		sum.Unknown += int64(row.Unknown)
		for _, share := range row.Clusters {
			replicas[share.Name] += int64(share.Replicas)
		}
		there := q.cluster == "" || slices.ContainsFunc(row.Clusters, func(c workloads.ClusterStatus) bool { return c.Name == q.cluster })
		if there && q.matches(row.standing) {
			sets = append(sets, row)
		}
	}
	var clusters []clusterRow
	for _, cluster := range fleet.Clusters {
		row := newClusterRow(cluster)
		row.Replicas = replicas[row.Name]
		if row.Ready {
			sum.ReadyClusters++
			sum.GPUs += row.GPUs
			sum.FreeGPUs += row.FreeGPUs
		}
		if q.matches(row.standing) {
			clusters = append(clusters, row)
		}
	}
	slices.SortFunc(sets, func(a, b setRow) int { return a.compare(b.standing) })
	slices.SortFunc(clusters, func(a, b clusterRow) int { return a.compare(b.standing) })
	return view{
		Hub: fleet.Hub, Namespace: fleet.Namespace, Stale: fleet.Stale, Summary: sum,
		Clusters: newPage(clusters, q.clusterPage, clustersPerPage), Sets: newPage(sets, q.setPage, setsPerPage),
	}
}
