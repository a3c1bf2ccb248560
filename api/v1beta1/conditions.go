package v1beta1

import (
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// The Ready condition and its reasons.
const (
	// ReadyCondition is true if the concrete pool is wrapped, belongs to this management cluster, and has nothing
	// wrong with it. A pause that was asked for does not make it false; a move does.
	ReadyCondition = clusterv1.ReadyCondition

	// ReadyReason means that all is well.
	ReadyReason = clusterv1.ReadyReason
	// KindNotInstalledReason means that no CRD has the kind in providerRef.
	KindNotInstalledReason = "KindNotInstalled"
	// InvalidProviderRefReason means that providerRef names something that cannot be wrapped.
	InvalidProviderRefReason = "InvalidProviderRef"
	// PoolNotFoundReason means that the concrete pool does not exist.
	PoolNotFoundReason = "PoolNotFound"
	// AlreadyWrappedReason means that another IPPool in the namespace wraps the concrete pool.
	AlreadyWrappedReason = "AlreadyWrapped"
	// InvalidClusterNameReason means that clusterName is set for a cluster-scoped pool.
	InvalidClusterNameReason = "InvalidClusterName"
	// RequestFailedReason means that the API server refused to let the manager read or write an object.
	RequestFailedReason = "RequestFailed"
	// HeldReason means that a move holds the pool. The Paused condition has the details.
	HeldReason = "Held"
	// PoolNotReadyReason means that the concrete pool is being deleted, or that its provider reports a problem.
	PoolNotReadyReason = "PoolNotReady"
	// DuplicateAddressReason means that an IP of the pool has a second IPAddress, in this pool or in another on its network.
	DuplicateAddressReason = "DuplicateAddress"
	// AddressChangedReason means that a claim has another IP than it had before, or than its pin asks for.
	AddressChangedReason = "AddressChanged"
	// AddressMissingReason means that a claim has lost its IPAddress, and cannot have its IP back yet.
	AddressMissingReason = "AddressMissing"
	// WaitingForPinReason means that a claim waits for the IP that it is pinned to. Ready stays true: other claims are served.
	WaitingForPinReason = "WaitingForPin"
	// ClaimFailedReason means that the provider has refused a claim for a reason of its own. Ready stays true.
	ClaimFailedReason = "ClaimFailed"
	// AddressRefusedReason means that a provider offers a claim only IPs that it may not have. It is also a reason of Paused.
	AddressRefusedReason = "AddressRefused"
	// ReservedReason means that IPReservations have all of the pool's addresses, so that it serves no new claim.
	ReservedReason = "Reserved"
	// ExhaustedReason means that claims wait and the pool has no free address.
	ExhaustedReason = "Exhausted"
	// StrandedClaimsReason means that claims were stored with kind IPPool, which no provider serves.
	StrandedClaimsReason = "StrandedClaims"
	// FencedClaimsReason means that copies of claims are paused and no arrival is under way to release them.
	FencedClaimsReason = "FencedClaims"
	// OrphanedAddressesReason means that IPAddresses have no claim. Ready stays true: they only take up room.
	OrphanedAddressesReason = "OrphanedAddresses"
)

// The Paused condition and its reasons.
const (
	// PausedCondition is true if the concrete pool has the paused annotation.
	PausedCondition = clusterv1.PausedCondition

	// NotPausedReason means that the concrete pool is not paused.
	NotPausedReason = clusterv1.NotPausedReason
	// PausingReason means that a pause was asked for and is not yet seen on the concrete pool.
	PausingReason = "Pausing"
	// ResumingReason means that the pause is being lifted.
	ResumingReason = "Resuming"
	// PausedBySpecReason means that the IPPool has spec.paused or the paused annotation.
	PausedBySpecReason = "PausedBySpec"
	// PausedByClusterReason means that the Cluster in spec.clusterName is paused.
	PausedByClusterReason = "PausedByCluster"
	// ScaledDownReason means that the pool waits for the manager to come back from an upgrade.
	ScaledDownReason = "ScaledDown"
	// PausedExternallyReason means that someone else paused the concrete pool.
	PausedExternallyReason = "PausedExternally"
	// HeldByOtherNamespaceReason means that another namespace pauses or moves the cluster-scoped pool.
	HeldByOtherNamespaceReason = "HeldByOtherNamespace"
	// MovingOutReason means that clusterctl is moving or backing up the namespace.
	MovingOutReason = "MovingOut"
	// MoveInterruptedReason means that a move stopped after it had deleted objects here.
	MoveInterruptedReason = "MoveInterrupted"
	// ArrivingReason means that the IPPool is a copy, and that what its ledger lists has not all arrived.
	ArrivingReason = "Arriving"
	// RestoredReason means that the IPPool comes from a backup, after which its source may have gone on allocating.
	RestoredReason = "Restored"
	// StandbyReason means that the concrete pool is a copy without a ledger, or has moved away.
	StandbyReason = "Standby"
	// LedgerUnreadableReason means that the ledger is damaged or comes from a newer release.
	LedgerUnreadableReason = "LedgerUnreadable"
)

// The Movable condition and its reasons.
const (
	// MovableCondition is true if clusterctl move would take every address of this namespace along.
	MovableCondition = "Movable"

	// MovableReason means that nothing stands in the way of a move.
	MovableReason = "Movable"
	// SharedPoolReason means that other namespaces use the pool. Movable stays true, but the target will wait for them.
	SharedPoolReason = "SharedPool"
	// NotWrappedReason means that the IPPool wraps no pool. The Ready condition says why.
	NotWrappedReason = "NotWrapped"
	// CRDNotDiscoverableReason means that clusterctl cannot see a CRD whose objects must move.
	CRDNotDiscoverableReason = "CRDNotDiscoverable"
	// OwnerStaysBehindReason means that a claim or pool has an owner that clusterctl does not move.
	OwnerStaysBehindReason = "OwnerStaysBehind"
	// AddressStaysBehindReason means that an IPAddress has neither a claim nor an owner to take it along.
	AddressStaysBehindReason = "AddressStaysBehind"
	// UnwrappedPoolReason means that the namespace also uses a pool without an IPPool, whose IPs a move would lose or double.
	UnwrappedPoolReason = "UnwrappedPool"
	// OwnerUnreadableReason means that the manager may not read an owner, and cannot tell whether it moves.
	OwnerUnreadableReason = "OwnerUnreadable"
	// ProviderIgnoresPauseReason means that the provider would go on allocating during a move.
	ProviderIgnoresPauseReason = "ProviderIgnoresPause"
	// CredentialsStayBehindReason means that the pool needs a Secret or ConfigMap which the manager cannot label for a move.
	CredentialsStayBehindReason = "CredentialsStayBehind"
	// NoFenceReason means that the pool's kind is in --pool-groups, and the manager has not added it to its webhook configuration.
	NoFenceReason = "NoFence"
	// ProviderKeysOnUIDReason means that the provider will not recognise its claims after a move. Movable stays true:
	// the IPs are kept, but must then be released by hand.
	ProviderKeysOnUIDReason = "ProviderKeysOnUID"
	// MoveBlockedReason means that a move began while something could not move. It must be stopped and started again.
	MoveBlockedReason = "MoveBlocked"
	// NoClusterReason means that the namespace has no Cluster whose pause would announce a move.
	NoClusterReason = "NoCluster"
)

// The Overlapping condition and its reasons.
const (
	// OverlappingCondition is true if another pool on the same network has some of the pool's addresses.
	// It is advice, and blocks nothing.
	OverlappingCondition = "Overlapping"

	// OverlappingReason means that two pools share addresses.
	OverlappingReason = "Overlapping"
	// NotOverlappingReason means that no overlap is known.
	NotOverlappingReason = "NotOverlapping"
)

// The Deleting condition and its reasons.
const (
	// DeletingCondition is true while the IPPool is being deleted.
	DeletingCondition = clusterv1.DeletingCondition

	// NotDeletingReason means that the IPPool is not being deleted.
	NotDeletingReason = clusterv1.NotDeletingReason
	// DeletingReason means that the manager is taking its marks off the pool and the claims.
	DeletingReason = clusterv1.DeletingReason
)

// Reasons of events that mirror no condition.
const (
	// HoldEndedReason records that a hold ended because everything in the ledger was present.
	HoldEndedReason = "HoldEnded"
	// HoldOverriddenReason records that an operator ended a hold by unpausing the concrete pool.
	HoldOverriddenReason = "HoldOverridden"
	// MovedAwayReason records that a pool left this management cluster and its copy here stays paused.
	MovedAwayReason = "MovedAway"
	// WaitingForAddressReason records, on an IPAddressClaim, why it has no address.
	WaitingForAddressReason = "WaitingForAddress"
)

// The Drained condition of an IPPool that has spec.redirectTo, and its reasons. It also uses HeldReason.
const (
	// DrainedCondition is true if the namespace has no claim and no address left in the concrete pool.
	DrainedCondition = "Drained"

	// DrainedReason means that none is left.
	DrainedReason = "Drained"
	// DrainingReason means that some are.
	DrainingReason = "Draining"
	// RedirectTargetNotFoundReason means that spec.redirectTo leads to no IPPool. It is a reason of Ready too.
	RedirectTargetNotFoundReason = "RedirectTargetNotFound"
	// InvalidRedirectReason means that the redirects form a loop, are too many or change the IP family. It is a reason of Ready too.
	InvalidRedirectReason = "InvalidRedirect"
)
