package v1beta1

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Keys that operators set.
const (
	// AllowMoveAnnotation on an IPPool lets a move go ahead although it would leave addresses behind.
	// It does not stand in for spec.paused in a namespace without a Cluster. Its value is "true" or empty.
	AllowMoveAnnotation = "ippool.cluster.x-k8s.io/allow-move"

	// NetworkLabel on a concrete pool, an IPReservation or a Cluster names its network. An IP is unique on one network.
	// Without the label a Cluster is on every network, and the others are on the default one. An empty value is the default network.
	NetworkLabel = "ippool.cluster.x-k8s.io/network"

	// AddressAnnotation on an IPAddressClaim pins it: the claim gets that IP or waits. It never renumbers a bound claim.
	AddressAnnotation = "ippool.cluster.x-k8s.io/address"

	// TemplatesAnnotation on a ClusterClass lists the IPPoolTemplates in its namespace that its Clusters get pools from.
	TemplatesAnnotation = "ippool.cluster.x-k8s.io/templates"

	// ClaimsAnnotation on a ClusterClass or a Cluster lists the IPAddressClaimTemplates in its namespace that a Cluster gets addresses from.
	ClaimsAnnotation = "ippool.cluster.x-k8s.io/claims"

	// SkipAnnotation on a Cluster lists the templates of its class, of either kind, that it does without.
	SkipAnnotation = "ippool.cluster.x-k8s.io/skip"

	// AllowUpdateAnnotation on a Cluster lets edits to templates and variables change its live pools.
	// Its value is "true" or empty.
	AllowUpdateAnnotation = "ippool.cluster.x-k8s.io/allow-update"
)

// Keys that the manager sets when it stamps pools.
const (
	// TemplateLabel and TemplateNamespaceLabel on a stamped object name its IPPoolTemplate.
	// Cluster API's cluster-name label names its Cluster.
	TemplateLabel          = "ippool.cluster.x-k8s.io/template"
	TemplateNamespaceLabel = "ippool.cluster.x-k8s.io/template-namespace"

	// AppliedAnnotation on a stamped pool records what its template last gave it.
	AppliedAnnotation = "ippool.cluster.x-k8s.io/applied"

	// ExcludingAnnotation on a stamped pool lists the IPs that its template excludes and that claims still have.
	// The guard gives them to no other claim.
	ExcludingAnnotation = "ippool.cluster.x-k8s.io/excluding"

	// CarvedByAnnotation on a stamped pool has a token for the management cluster that carved it, and for each that has taken note of it since.
	CarvedByAnnotation = "ippool.cluster.x-k8s.io/carved-by"
	// StampedAnnotation on a Cluster lists the pools that it has been given. None of them is stamped a second time.
	StampedAnnotation = "ippool.cluster.x-k8s.io/stamped"

	// SliceAnnotation on a stamped IPPool lists the addresses of its pool.
	SliceAnnotation = "ippool.cluster.x-k8s.io/slice"

	// InSliceLabel on a pool that a Cluster's provider has made stands for the IPSlice that it lies in.
	InSliceLabel = "ippool.cluster.x-k8s.io/in-slice"

	// RetainedForLabel on a claim, a pool, an IPPool or an IPSlice names the Cluster that it outlives.
	RetainedForLabel = "ippool.cluster.x-k8s.io/retained-for"

	// SliceFinalizer is one that earlier releases put on a stamped IPPool. The manager takes it off.
	SliceFinalizer = "ippool.cluster.x-k8s.io/slice"
	// ReservedAnnotation on an IPPoolTemplate lists addresses that the manager is to put into an IPReservation. It then removes the annotation.
	ReservedAnnotation = "ippool.cluster.x-k8s.io/reserved"
)

// Keys that the manager sets when it claims addresses for a Cluster.
const (
	// AddressesAnnotationPrefix, followed by a template's name, is the annotation on a Cluster that lists its IPs from
	// that IPAddressClaimTemplate, separated by commas.
	AddressesAnnotationPrefix = "addresses.ippool.cluster.x-k8s.io/"

	// RangesAnnotationPrefix does the same for its ranges from an IPPoolTemplate with outputs.
	RangesAnnotationPrefix = "ranges.ippool.cluster.x-k8s.io/"

	// ClaimTemplateLabel on an IPAddressClaim names the IPAddressClaimTemplate that it was made from.
	ClaimTemplateLabel = "ippool.cluster.x-k8s.io/claim-template"

	// HeldAnnotation on a Cluster says that it is paused until it has its addresses.
	HeldAnnotation = "ippool.cluster.x-k8s.io/held"

	// ClaimedAnnotation on a Cluster records the IPs that it has claims for, and the fields that templates have filled.
	ClaimedAnnotation = "ippool.cluster.x-k8s.io/claimed"
)

// AddressesAnnotation returns the key of the annotation that lists a Cluster's IPs from an IPAddressClaimTemplate.
func AddressesAnnotation(template string) string {
	return AddressesAnnotationPrefix + template
}

// RangesAnnotation returns the key of the annotation that lists a Cluster's ranges from an IPPoolTemplate.
func RangesAnnotation(template string) string {
	return RangesAnnotationPrefix + template
}

// Keys that the manager sets. They describe live objects and do not belong in manifests.
const (
	// Finalizer keeps an IPPool until its marks are off the concrete pool and the claims.
	Finalizer = "ippool.cluster.x-k8s.io/marks"

	// LedgerAnnotation on an IPPool lists what must arrive before a copy of the pool may allocate.
	// On an IPPoolTemplate it lists what a copy may not carve.
	LedgerAnnotation = "ippool.cluster.x-k8s.io/ledger"

	// MoveAbortedLabel on an IPPool makes an admission policy refuse clusterctl's deletions in its namespace.
	// Its value is MoveAborting or MoveAborted.
	MoveAbortedLabel = "ippool.cluster.x-k8s.io/move-aborted"
	// PoolLabel on a concrete pool lets admission recognise a copy of it.
	PoolLabel = "ippool.cluster.x-k8s.io/pool"

	// MarkerAnnotation on a concrete pool holds the state of a move, which must outlive the IPPool.
	MarkerAnnotation = "ippool.cluster.x-k8s.io/marker"

	// ScaledDownLabel on a concrete pool keeps it paused while clusterctl upgrades an IPAM provider, and the guard may be gone.
	// Its value is the time of the scale-down, in Unix milliseconds.
	ScaledDownLabel = "ippool.cluster.x-k8s.io/scaled-down"

	// ClaimLabel on an IPAddressClaim lets admission recognise a copy of it.
	ClaimLabel = "ippool.cluster.x-k8s.io/claim"

	// FencedAnnotation on an IPAddressClaim says that admission paused it because it is a copy.
	FencedAnnotation = "ippool.cluster.x-k8s.io/fenced"

	// RedirectedFromAnnotation on an IPAddressClaim is the name of the IPPool that its poolRef named.
	RedirectedFromAnnotation = "ippool.cluster.x-k8s.io/redirected-from"

	// RecordAnnotation on an IPAddressClaim remembers the IP that it was bound to. The claim gets that IP again, or none.
	// An operator accepts another IP by removing it.
	RecordAnnotation = "ippool.cluster.x-k8s.io/record"

	// ReasonLabel on an IPReservation has the ReservationReason for which the manager or the plugin wrote it.
	ReasonLabel = "ippool.cluster.x-k8s.io/reason"
	// MovedFromLabel on an IPReservation names the namespace that took the IPs to another management cluster.
	// The manager turns an IPAddress with this label into such a reservation.
	MovedFromLabel = "ippool.cluster.x-k8s.io/moved-from"
	// CIDRsAnnotation on an IPReservation covers its addresses with CIDRs, for the admission policy.
	CIDRsAnnotation = "ippool.cluster.x-k8s.io/cidrs"
	// RequestedAnnotation on a claim is the IP that the manager has asked the provider for, by the provider's own annotation.
	RequestedAnnotation = "ippool.cluster.x-k8s.io/requested"

	// ReleasedAnnotation on a concrete pool carries the provider's reuse grace period through a move. It is a time and,
	// after a space, the IPs of deleted claims that the guard gives to no other claim until then.
	ReleasedAnnotation = "ippool.cluster.x-k8s.io/released"

	// IPLabel on an IPAddress stands for its IP and its network, so that the API server can be asked about one IP.
	IPLabel = "ippool.cluster.x-k8s.io/ip"

	// RefusedAnnotation on an IPAddressClaim lists the IPs that its provider has offered, and that the guard has refused.
	RefusedAnnotation = "ippool.cluster.x-k8s.io/refused"

	// AdmittedAnnotation on a Lease in the manager's namespace lists the addresses that the guard has just let through.
	AdmittedAnnotation = "ippool.cluster.x-k8s.io/admitted"

	// WokenAnnotation on an IPAddressClaim changes when its provider is to look at it again.
	WokenAnnotation = "ippool.cluster.x-k8s.io/woken"
)

// The values of MoveAbortedLabel.
const (
	// MoveAborting is set by kubectl ippool recover while the namespace is still paused for the move.
	MoveAborting = "pending"
	// MoveAborted is set by the manager once the namespace serves again. It goes with block-move, in the next move.
	MoveAborted = "true"
)

// ManagedValue is the value that the manager gives to keys it shares with others: Cluster API's paused annotation
// and clusterctl's block-move annotation and move labels. It removes such a key only if it has this value.
const ManagedValue = "ippool.cluster.x-k8s.io"

// FieldManager is the field manager of the manager's writes.
const FieldManager = "ippool-manager"

// PluginFieldManager is that of the plugin's. It does not start with kubectl, because Flux removes what such managers have written.
const PluginFieldManager = "ippool-plugin"

// RemovedCopy is the value of clusterctl's delete-for-move annotation with which the plugin removes a copy from the target.
const RemovedCopy = "copy"

// MovePause is the value of the paused annotation with which kubectl ippool move readies an IPPool.
// It travels with the IPPool, and so tells on either side which pauses are the command's to lift.
const MovePause = "kubectl-ippool-move"

// Allows reports whether obj opts in by AllowMoveAnnotation or AllowUpdateAnnotation, whichever key is given.
func Allows(obj metav1.Object, key string) bool {
	value, ok := obj.GetAnnotations()[key]
	return ok && slices.Contains([]string{"", "true", "t", "1", "yes"}, strings.ToLower(strings.TrimSpace(value)))
}
