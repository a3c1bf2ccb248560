package v1beta1

// The IPPoolsReady condition of a Cluster, and its reasons. It also uses ReadyReason, PausedByClusterReason,
// ExhaustedReason, KindNotInstalledReason, PoolNotFoundReason, WaitingForAddressReason, AddressChangedReason and RequestFailedReason.
const (
	// IPPoolsReadyCondition is true if the Cluster has a Ready IPPool for each IPPoolTemplate that its class names,
	// and its addresses from each IPAddressClaimTemplate.
	IPPoolsReadyCondition = "IPPoolsReady"

	// InvalidTemplatesReason means that a list of templates cannot be read, or that two of them fill the same field.
	InvalidTemplatesReason = "InvalidTemplates"
	// TemplateNotFoundReason means that a template does not exist.
	TemplateNotFoundReason = "TemplateNotFound"
	// InvalidTemplateReason means that a template cannot be used as it is.
	InvalidTemplateReason = "InvalidTemplate"
	// NamespaceNotAllowedReason means that allowedNamespaces does not select the Cluster's namespace.
	NamespaceNotAllowedReason = "NamespaceNotAllowed"
	// WaitingForVariablesReason means that Cluster API has yet to default a variable that the template uses.
	WaitingForVariablesReason = "WaitingForVariables"
	// InvalidVariableReason means that the class lacks a variable, or that its value does not fit.
	InvalidVariableReason = "InvalidVariable"
	// NameConflictReason means that the name of a pool or a claim belongs to something else.
	NameConflictReason = "NameConflict"
	// PoolMissingReason means that a pool was stamped before and is not here.
	PoolMissingReason = "PoolMissing"
	// ClaimMissingReason means that the Cluster has an IP from a claim that is not here.
	ClaimMissingReason = "ClaimMissing"
	// RangeTakenReason means that something else has a part of the Cluster's range.
	RangeTakenReason = "RangeTaken"
	// AddressNotUsedReason means that the Cluster is built without the addresses that it has been given.
	AddressNotUsedReason = "AddressNotUsed"
	// IPPoolNotReadyReason means that an IPPool is not Ready.
	IPPoolNotReadyReason = "IPPoolNotReady"
)

// The UpToDate condition of a stamped IPPool, and its reasons. It also uses those of IPPoolsReady.
const (
	// UpToDateCondition is true if the template and the variables ask for nothing that the pool lacks.
	UpToDateCondition = "UpToDate"

	// UpToDateReason means that there is no difference.
	UpToDateReason = "UpToDate"
	// AdoptedReason means that the pool was there first, and that the template does not apply to it.
	AdoptedReason = "Adopted"
	// UpdatePendingReason means that an edit waits for AllowUpdateAnnotation on the Cluster.
	UpdatePendingReason = "UpdatePending"
	// MaxAddressCountReachedReason means that maxAddressCount keeps a slice from having keepFree addresses free.
	MaxAddressCountReachedReason = "MaxAddressCountReached"
	// ManagedExternallyReason means that the pool differs, and has Cluster API's managed-by annotation.
	ManagedExternallyReason = "ManagedExternally"
)

// The SlicesReclaimed condition of an IPPoolTemplate that carves, and its reasons.
const (
	// SlicesReclaimedCondition is true if every slice of the template belongs to a Cluster in this management cluster.
	SlicesReclaimedCondition = "SlicesReclaimed"

	// SlicesReclaimedReason means that no slice is taken without a Cluster.
	SlicesReclaimedReason = "SlicesReclaimed"
	// PoolOutlivesClusterReason means that a Cluster is gone and its pool is not.
	PoolOutlivesClusterReason = "PoolOutlivesCluster"
	// ReservedElsewhereReason means that slices are reserved for pools in another management cluster.
	ReservedElsewhereReason = "ReservedElsewhere"
)
