// Package pace keeps status writes that tell little from slowing a burst of creations.
package pace

import (
	"time"

	"golang.org/x/time/rate"
)

const (
	burst    = 10
	tryAgain = 5 * time.Second
	// maxHold is the longest that a first status waits.
	maxHold = 30 * time.Second
)

// FirstStatuses limits the statuses that say only that a new object is starting. A few go
// out on time. When many objects are new, most wait, and are ready before their turn comes.
type FirstStatuses struct{ limiter *rate.Limiter }

// NewFirstStatuses returns a limit of one a second.
func NewFirstStatuses() FirstStatuses { return FirstStatuses{rate.NewLimiter(1, burst)} }

// Wait returns how much longer to hold a status that has been unwritten since the given time.
// Zero spends a turn.
func (f FirstStatuses) Wait(since, now time.Time) time.Duration {
	left := since.Add(maxHold).Sub(now)
	if left <= 0 || f.limiter.AllowN(now, 1) {
		return 0
	}
	return min(left, tryAgain)
}
