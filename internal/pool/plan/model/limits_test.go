package model

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
)

// promise is something that the model checks.
type promise string

const (
	keepsItsIP promise = "promise 1"
	neverTwice promise = "promise 2"
	oneSide    promise = "promise 3"
	saysWhy    promise = "promise 4"
	wholeMove  promise = "promise of a whole move"
	// listsAll is broken by a run that copies although it has missed a claim.
	listsAll promise = "promise of a whole listing"
	// goesOn is broken if a move cannot be finished, or neither side serves in the end.
	goesOn promise = "progress"
	// comesToRest is never excused.
	comesToRest promise = "rest"
)

// limit is the title of one of the limits in docs/move.md.
type limit string

const (
	guardIsDown       limit = "needs the manager"
	madeByGitOps      limit = "A pool that GitOps made on the target"
	withoutIPPool     limit = "A namespace without an IPPool"
	unseenListing     limit = "The manager cannot see every incomplete listing"
	ledgerListsIPs    limit = "The ledger lists IPs, not claims"
	movedOnEarly      limit = "A shared pool that is moved on before it has arrived"
	movedBackEarly    limit = "A namespace that moves back at once"
	releasedOnArrival limit = "An address that is deleted while its pool arrives"
)

// excuses has the promises that a schedule need not keep once it has reached a limit.
var excuses = map[limit][]promise{
	guardIsDown:       {keepsItsIP, neverTwice},
	madeByGitOps:      {keepsItsIP, neverTwice, oneSide},
	withoutIPPool:     {goesOn},
	unseenListing:     {goesOn},
	ledgerListsIPs:    {neverTwice},
	movedOnEarly:      {goesOn},
	movedBackEarly:    {goesOn},
	releasedOnArrival: {goesOn},
}

// reach notes that the schedule has come to a limit, if it has.
func (w *world) reach(l limit, reached bool) {
	if reached && !slices.Contains(w.reached, l) {
		w.log("this is a limit: %s", l)
		w.reached = append(w.reached, l)
	}
}

// excused is the end of a schedule that has broken a promise past a limit.
type excused limit

func (e excused) Error() string { return "excused: " + string(e) }

// fail ends the schedule.
func (w *world) fail(p promise, format string, args ...any) {
	switch i := slices.IndexFunc(w.reached, func(l limit) bool { return slices.Contains(excuses[l], p) }); {
	case w.broken != nil:
	case i >= 0:
		w.broken = excused(w.reached[i])
	default:
		w.broken = fmt.Errorf(string(p)+": "+format, args...)
	}
}

// tally counts the schedules, and those that have needed each excuse.
type tally struct {
	mu        sync.Mutex
	schedules int
	excused   map[limit]int
}

// count returns the outcome of a schedule unless that is excused.
func (c *tally) count(outcome error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.schedules++
	if e, ok := errors.AsType[excused](outcome); ok {
		c.excused[limit(e)]++
		return nil
	}
	return outcome
}

func (c *tally) print(t *testing.T) {
	for _, l := range slices.Sorted(maps.Keys(excuses)) {
		t.Logf("%5d of %d schedules were excused by the limit %q", c.excused[l], c.schedules, l)
	}
}

func TestEveryExcuseIsAStatedLimit(t *testing.T) {
	page, err := os.ReadFile("../../../../docs/move.md")
	if err != nil {
		t.Fatal(err)
	}
	_, limits, _ := strings.Cut(string(page), "\n## Limits\n")
	for l := range excuses {
		if !regexp.MustCompile(`(?m)^- \*\*[^*]*` + regexp.QuoteMeta(string(l)) + `[^*]*\*\*`).MatchString(limits) {
			t.Errorf("no limit in docs/move.md has the title %q", l)
		}
	}
}
