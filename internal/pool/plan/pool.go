package plan

import (
	"slices"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// markPool returns the marker, the pause and the labels of the concrete pool.
func (s step) markPool() objectmeta.Edit {
	e := objectmeta.For(s.Pool)
	e.Annotations.Share(clusterv1.PausedAnnotation, s.pause)
	e.Annotations.Share(clusterctlv1.BlockMoveAnnotation, s.WantsBlockMoveOnPool())
	e.Labels.Share(clusterctlv1.ClusterctlMoveHierarchyLabel, s.marked && !s.Kind.MovesHierarchy)
	if s.marked {
		e.Labels.Put(ippoolv1.PoolLabel, stored.Token(s.Ref.String()))
		e.Annotations.Put(ippoolv1.MarkerAnnotation, s.Next.Encode())
	} else {
		e.Labels.Remove(ippoolv1.PoolLabel)
		e.Annotations.Set(ippoolv1.MarkerAnnotation, s.Exemption())
	}
	if slices.ContainsFunc(s.Next.Holds, func(h stored.Hold) bool { return h.Ending }) {
		e.Annotations.Remove(clusterctlv1.DeleteForMoveAnnotation)
	}
	if !s.GuardIsAway && (!s.ExpectsStop() || s.reached(stored.ScaledDownAt(s.Pool).Add(facts.ScaleDownPause))) {
		e.Labels.Remove(ippoolv1.ScaledDownLabel)
	}
	e.Annotations.Set(ippoolv1.ReleasedAnnotation, s.releasedIPs())
	return e.Done()
}

// markCredentials makes clusterctl take the pool's credentials along.
func (s step) markCredentials() (edits []CredentialEdit) {
	for i := range s.Pool.Needs {
		credential := &s.Pool.Needs[i]
		e := objectmeta.For(credential)
		e.Labels.Share(clusterctlv1.ClusterctlMoveLabel, s.marked || credential.Shared)
		if edit := e.Done(); credential.Owners.Fate != facts.Unknown && !stored.IsDeleting(credential) && !edit.IsEmpty() {
			edits = append(edits, CredentialEdit{Need: credential, Edit: edit})
		}
	}
	return edits
}
