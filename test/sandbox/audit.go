package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"
)

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- level: None
  users: [system:apiserver]
- level: Metadata
  verbs: [create, update, patch, delete, deletecollection]
`

// Write is a request to change something, whether or not it was granted.
type Write struct {
	Time time.Time
	User string
	Verb string
	// Resource includes any subresource, as in "pods/status".
	Resource        string
	Namespace, Name string
	// Code is the HTTP status of the answer.
	Code int
}

// Writes are in the order of their answers, so later[len(earlier):] is what happened between two readings.
type Writes []Write

// WriteFilter picks writes. An empty field matches any.
type WriteFilter struct {
	User, Verb, Resource, Namespace string
	Code                            int
}

func (f WriteFilter) matches(w Write) bool {
	return (f.User == "" || f.User == w.User) && (f.Verb == "" || f.Verb == w.Verb) &&
		(f.Resource == "" || f.Resource == w.Resource) && (f.Namespace == "" || f.Namespace == w.Namespace) &&
		(f.Code == 0 || f.Code == w.Code)
}

// Only returns the writes that match.
func (ws Writes) Only(f WriteFilter) Writes {
	return slices.DeleteFunc(slices.Clone(ws), func(w Write) bool { return !f.matches(w) })
}

// Except returns the writes that do not match.
func (ws Writes) Except(f WriteFilter) Writes {
	return slices.DeleteFunc(slices.Clone(ws), f.matches)
}

// Count returns how many writes match.
func (ws Writes) Count(f WriteFilter) int {
	return len(ws.Only(f))
}

// String tallies the writes by user, verb, resource and code.
func (ws Writes) String() string {
	counts := map[string]int{}
	for _, w := range ws {
		counts[fmt.Sprintf("%s %s %s %d", w.User, w.Verb, w.Resource, w.Code)]++
	}
	lines := make([]string, 0, len(counts))
	for kind, count := range counts {
		lines = append(lines, fmt.Sprintf("%s: %d", kind, count))
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// auditEvent is the part of an audit.k8s.io Event that a Write needs.
type auditEvent struct {
	StageTimestamp time.Time
	Verb           string
	User           struct{ Username string }
	ObjectRef      struct{ Resource, Subresource, Namespace, Name string }
	ResponseStatus struct{ Code int }
}

// Writes returns every write so far, apart from the API server's own. It needs ClusterOptions.Audit.
// A write is logged just after it is answered, so the very latest may be missing.
func (c *Cluster) Writes() (writes Writes, err error) {
	if !c.opts.Audit {
		return nil, fmt.Errorf("cluster %s keeps no audit log: set ClusterOptions.Audit", c.Name)
	}
	log, err := os.Open(c.file("audit.log"))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	for decoder := json.NewDecoder(log); ; {
		var e auditEvent
		if err := decoder.Decode(&e); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return writes, nil
		} else if err != nil {
			return nil, fmt.Errorf("read %s: %w", log.Name(), err)
		}
		writes = append(writes, Write{
			Time: e.StageTimestamp, User: e.User.Username, Verb: e.Verb, Code: e.ResponseStatus.Code,
			Resource:  strings.TrimSuffix(e.ObjectRef.Resource+"/"+e.ObjectRef.Subresource, "/"),
			Namespace: e.ObjectRef.Namespace, Name: e.ObjectRef.Name,
		})
	}
}
