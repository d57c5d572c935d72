package rollout_test

import (
	"maps"
	"time"

	"github.com/fedset/fedset/member/rollout"
)

// object is an Instance as the API server stores it.
type object struct {
	rollout.Instance
	version int
}

// store holds Instances by name.
type store map[string]object

// view is the reconciler's knowledge: a cache that lags, and a record of its
// own writes. It follows the overlay in member/instanceset rule for rule, and
// must not know more.
type view struct {
	cache store
	// pending holds the states that the cache has yet to pass through.
	pending []store
	overlay map[string]*write
}

type write struct {
	result               object
	gone, cached, unsure bool
	at                   time.Time
}

const cacheLag, goneFor = 10 * time.Second, 10 * time.Minute

// relist is the view of a process that has just started.
func relist(truth store) view {
	return view{cache: maps.Clone(truth), overlay: map[string]*write{}}
}

// follow moves the cache forward until it is at most lag states behind.
func (v *view) follow(truth store, lag int) {
	v.pending = append(v.pending, maps.Clone(truth))
	if n := len(v.pending) - lag; n > 0 {
		v.cache, v.pending = v.pending[n-1], v.pending[n:]
	}
}

func (v *view) record(name string, w write, created bool) {
	w.cached = !created
	if earlier := v.overlay[name]; earlier != nil {
		w.cached = earlier.cached
	}
	v.overlay[name] = &w
}

// list reads truth only where the reconciler asks the API server.
func (v *view) list(truth store, now time.Time) store {
	seen := maps.Clone(v.cache)
	for name, w := range v.overlay {
		cached, inCache := seen[name]
		w.cached = w.cached || inCache
		if w.unsure || !w.cached && !w.gone && now.Sub(w.at) >= cacheLag {
			live, exists := truth[name]
			w.result, w.gone, w.unsure, w.at = live, !exists, false, now
		}
		switch {
		case !inCache && (w.cached || now.Sub(w.at) >= goneFor), inCache && !w.gone && cached.version >= w.result.version:
			delete(v.overlay, name)
		case w.gone:
			delete(seen, name)
		default:
			seen[name] = w.result
		}
	}
	return seen
}
