package v1beta1

// Keys that operators set.
const (
	// AllowMoveAnnotation on an IPPool lets a move go ahead although it would leave addresses behind.
	// It does not stand in for spec.paused in a namespace without a Cluster. Its value is "true" or empty.
	AllowMoveAnnotation = "ippool.cluster.x-k8s.io/allow-move"
)

// Keys that the manager sets. They describe live objects and do not belong in manifests.
const (
	// Finalizer keeps an IPPool until its marks are off the concrete pool and the claims.
	Finalizer = "ippool.cluster.x-k8s.io/marks"

	// LedgerAnnotation on an IPPool lists what must arrive before a copy of the pool may allocate.
	LedgerAnnotation = "ippool.cluster.x-k8s.io/ledger"

	// PoolLabel on a concrete pool lets admission recognise a copy of it.
	PoolLabel = "ippool.cluster.x-k8s.io/pool"

	// MarkerAnnotation on a concrete pool holds the state of a move, which must outlive the IPPool.
	MarkerAnnotation = "ippool.cluster.x-k8s.io/marker"

	// ClaimLabel on an IPAddressClaim lets admission recognise a copy of it.
	ClaimLabel = "ippool.cluster.x-k8s.io/claim"

	// FencedAnnotation on an IPAddressClaim says that admission paused it because it is a copy.
	FencedAnnotation = "ippool.cluster.x-k8s.io/fenced"

	// RedirectedFromAnnotation on an IPAddressClaim is the name of the IPPool that its poolRef named.
	RedirectedFromAnnotation = "ippool.cluster.x-k8s.io/redirected-from"

	// WokenAnnotation on an IPAddressClaim changes after a pause, for providers that do not watch their pools.
	WokenAnnotation = "ippool.cluster.x-k8s.io/woken"
)

// ManagedValue is the value that the manager gives to keys it shares with others: Cluster API's paused annotation
// and clusterctl's block-move annotation and move labels. It removes such a key only if it has this value.
const ManagedValue = "ippool.cluster.x-k8s.io"

// FieldManager is the field manager of the manager's writes.
const FieldManager = "ippool-manager"
