// Package plan decides what to do about one Cluster, and what a template's status says: Facts in, Plan out.
// It has no client and no clock.
//
// A Cluster gets its concrete pool, then its IPPool, then its list of stamped pools. Its addresses are held for, claimed,
// and filled in by one locked patch. Every write causes the next step, and a crash after any of them loses nothing.
package plan

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/topology"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// Facts is everything that is known about one Cluster. Decide does not modify it.
type Facts struct {
	Cluster *clusterv1.Cluster
	// Class is nil if the Cluster has none, or if that does not exist.
	Class *clusterv1.ClusterClass
	// StampsPools is false if IPPoolTemplates are turned off.
	StampsPools bool
	// Site is the token of this management cluster.
	Site string
	// Pools, Ranges and Claims have an entry for each template that the Cluster or its class names.
	Pools  []Pool
	Ranges []Range
	Claims []Claims
	// Slices has the Cluster's IPSlices, whichever templates they are from.
	Slices []OwnSlice
	// Stamped has the IPPools that were stamped for the Cluster.
	Stamped []ippoolv1.IPPool
}

// Plan is the next step for each of a Cluster's templates.
type Plan struct {
	// Steps are taken in order. One that fails stops no other.
	Steps []Step
	// Stamped is the Cluster's new list of the pools that it has been given, or nothing if that is as it was.
	Stamped string
	// Wanted is true if the Cluster names any template, and Fills if it has or is to get addresses from one.
	Wanted, Fills bool
	// Poll is true if the Cluster waits for something that no event tells of.
	Poll bool
	// Unread is true if the Cluster's pools were not looked at, so that its condition may still be right.
	Unread bool
}

// Step is the writes for one template, and what the Cluster waits for once they are made.
type Step struct {
	// Subject is the template's kind and name, or nothing if the step is about the whole Cluster.
	Subject string
	// Writes are made in order, up to the first that fails.
	Writes []Write
	// Wait is nil if the Cluster has all that the template gives. Note is shown even then.
	Wait error
	Note string
	// IPPool, if not nil, is to get the condition UpToDate.
	IPPool   *ippoolv1.IPPool
	UpToDate metav1.Condition
}

// Verb is what a write does.
type Verb string

// The verbs.
const (
	Create Verb = "creating"
	Patch  Verb = "writing"
	Delete Verb = "deleting"
	// TakeOver is Patch, if the API server confirms that the Cluster is the present one of its name.
	TakeOver Verb = "taking over"
	// Link gives a claim its Cluster's name and its owner. Retain makes it outlive the Cluster instead.
	Link   Verb = "linking"
	Retain Verb = "retaining"
	// Reserve makes the write's Reservations. It has no object.
	Reserve Verb = "reserving"
	// Disown takes the manager out of a Cluster's managed fields, so that they are in no conflict with a manifest.
	Disown Verb = "disowning the fields of"
)

// Object is an object of any kind.
type Object interface {
	metav1.Object
	runtime.Object
}

// Write is one change to one object. It fails if the object is not as the facts, or an earlier write, have it.
type Write struct {
	Verb Verb
	Kind string
	// Before is set for a patch. Object is what it is to become.
	Before, Object Object
	// Slice, if not nil, is to be carved and appended to the addresses of Object, which is a pool.
	Slice        *Slice
	Reservations []stored.ReservationChange
	// Events are for the Cluster, once the write is made.
	Events []Event
}

// Event is news of a write. The addresses of a slice are appended to its message.
type Event struct {
	Reason, Action, Message string
	// Related keeps the recorder from folding the events about a Cluster's templates into the first.
	Related runtime.Object
}

// Decide returns the next step for a Cluster.
func Decide(f Facts) Plan {
	var p Plan
	if stored.IsDeleting(f.Cluster) {
		return Plan{Steps: unpauseDeleted(f.Cluster), Unread: true}
	}
	if f.Class != nil {
		p.waitFor(topology.CheckSpelling(f.Class))
	}
	if f.Class != nil && f.StampsPools {
		p.addPools(f)
	}
	p.addAddresses(f)
	p.Unread = !p.Wanted && f.Cluster.Spec.Topology.IsDefined() && (f.Class == nil || !f.StampsPools)
	return p
}

// waitFor adds a step without writes if there is a problem, and reports whether there is.
func (p *Plan) waitFor(problem error) bool {
	if problem != nil {
		p.Wanted, p.Steps = true, append(p.Steps, Step{Wait: problem})
	}
	return problem != nil
}

// Fail notes that one of the step's writes has failed, or has found no room. A live pool goes on serving all the same.
func (s *Step) Fail(err error) {
	switch {
	case s.IPPool == nil:
		s.Wait = err
	case message.IsProblem(err):
		s.UpToDate = message.ReadyUnless(err)
	default:
		s.UpToDate = message.Condition(metav1.ConditionFalse, ippoolv1.RequestFailedReason, "The pool cannot be updated: "+err.Error())
	}
}

// IsRoutine reports whether every new Cluster passes through a reason.
func IsRoutine(reason string) bool {
	return reason == ippoolv1.IPPoolNotReadyReason || reason == ippoolv1.WaitingForAddressReason
}

// Condition returns the IPPoolsReady condition, or nil if the Cluster is to have none. Its reason is the first that is not routine.
func (p Plan) Condition() *metav1.Condition {
	var reason string
	var waits, notes []string
	for _, s := range p.Steps {
		subject := strings.TrimPrefix(s.Subject+": ", ": ")
		if s.Note != "" {
			notes = append(notes, subject+s.Note)
		}
		if s.Wait == nil {
			continue
		}
		waits = append(waits, subject+s.Wait.Error())
		if next := message.ReasonOf(s.Wait); reason == "" || IsRoutine(reason) && !IsRoutine(next) {
			reason = next
		}
	}
	switch {
	case !p.Wanted:
		return nil
	case len(waits) > 0:
		return new(message.Condition(metav1.ConditionFalse, reason, strings.Join(waits, "\n")))
	default:
		return new(message.Condition(metav1.ConditionTrue, ippoolv1.ReadyReason, strings.Join(notes, "\n")))
	}
}
