package roster

import (
	"maps"
	"slices"
	"time"

	"github.com/fedset/fedset/placement/fleet"
)

// writeOffAfter is when a silent member stops counting towards a mass silence, if no set has failed over from it by then.
const writeOffAfter = 300 * time.Second

// Clock times members' silence from the heartbeats that this process saw, so that
// no member's clock matters and a new leader starts afresh. It is pure, and not safe for concurrent use.
type Clock struct {
	timeout time.Duration
	members map[string]*pulse
	braked  bool
}

type pulse struct {
	fleet.Health
	last time.Time
}

// NewClock returns a Clock that finds a member silent after timeout.
func NewClock(timeout time.Duration) *Clock {
	return &Clock{timeout: timeout, members: map[string]*pulse{}}
}

// Resume starts from what an earlier leader recorded, with the time set to now.
func (c *Clock) Resume(name string, recorded fleet.Health, now time.Time) {
	if c.members[name] == nil {
		recorded.Since = now
		c.members[name] = &pulse{Health: recorded, last: now}
	}
}

// Forget drops a member that has left.
func (c *Clock) Forget(name string) { delete(c.members, name) }

// Health returns what is known of a member.
func (c *Clock) Health(name string) fleet.Health {
	if p := c.members[name]; p != nil {
		return p.Health
	}
	return fleet.Health{}
}

// Beat records a heartbeat, and reports whether it ends a silence.
func (c *Clock) Beat(name string, now time.Time) bool {
	c.Resume(name, fleet.Health{}, now)
	p := c.members[name]
	p.last = now
	if p.Heard {
		return false
	}
	p.Health = fleet.Health{Joined: true, Heard: true, Since: now}
	c.judge(now)
	return true
}

// Silence ends a member's being heard before its time, and reports whether that is news.
func (c *Clock) Silence(name string) bool {
	p := c.members[name]
	if p == nil || !p.Heard {
		return false
	}
	p.Heard, p.Since = false, p.last
	return true
}

// WriteOff gives up on a member if it is silent, and reports whether that is news.
func (c *Clock) WriteOff(name string, now time.Time) bool {
	p := c.members[name]
	if p == nil || !p.Joined || p.Heard || p.WrittenOff {
		return false
	}
	p.WrittenOff = true
	c.judge(now)
	return true
}

// Tick lets time pass, and returns the members whose health changed, sorted.
func (c *Clock) Tick(now time.Time) []string {
	changed := map[string]bool{}
	for name, p := range c.members {
		if p.Heard && now.Sub(p.last) >= c.timeout {
			p.Heard, p.Since, changed[name] = false, p.last, true
		}
	}
	if c.judge(now); !c.braked {
		for name, p := range c.members {
			if p.Joined && !p.Heard && !p.WrittenOff && now.Sub(p.Since) >= writeOffAfter {
				p.WrittenOff, changed[name] = true, true
			}
		}
	}
	return slices.Sorted(maps.Keys(changed))
}

// judge restarts the clocks when a mass silence ends. Members reconnect one by
// one, and the last must not be failed over for an outage that was the hub's.
func (c *Clock) judge(now time.Time) {
	all := make([]fleet.Health, 0, len(c.members))
	for _, p := range c.members {
		all = append(all, p.Health)
	}
	was := c.braked
	if c.braked = fleet.MassSilence(all); was && !c.braked {
		for _, p := range c.members {
			if !p.Heard && !p.WrittenOff {
				p.Since = now
			}
		}
	}
}
