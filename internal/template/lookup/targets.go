package lookup

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/template/claims"
	"github.com/cluster-api-ippool/ippool/internal/template/fill"
	"github.com/cluster-api-ippool/ippool/internal/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/template/topology"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// PoolTemplate reads a template that a Cluster's class names. It is nil if it does not exist.
// If the Cluster cannot use it, the error is a *message.Problem.
func PoolTemplate(ctx context.Context, from client.Reader, name string, cluster *clusterv1.Cluster, class *clusterv1.ClusterClass) (*ippoolv1.IPPoolTemplate, error) {
	t := &ippoolv1.IPPoolTemplate{}
	if err := from.Get(ctx, client.ObjectKey{Namespace: class.Namespace, Name: name}, t); apierrors.IsNotFound(err) {
		return nil, message.Problemf(ippoolv1.TemplateNotFoundReason, "It does not exist. If ClusterClass %s came by a move, move its namespace here too. "+
			"Create it in that namespace otherwise.", class.Name)
	} else if err != nil {
		return nil, err
	}
	return t, cmp.Or(CheckNamespace(ctx, from, t, t.Spec.AllowedNamespaces, cluster.Namespace), fill.OfOutputs(t).CheckTypes(class))
}

// Templates are those of a Cluster and its class.
type Templates struct {
	// Targets has each that writes into the Cluster, and Stamps each IPPoolTemplate that could be read.
	Targets []fill.Target
	Stamps  []*stamp.Template
	// Problems say why the Cluster cannot use the others that would or might write into it. Each wraps a *message.Problem.
	Problems []error
}

// TemplatesOf reads them. The class may be nil. IPPoolTemplates are left out unless withPools is true.
func TemplatesOf(ctx context.Context, from client.Reader, cluster *clusterv1.Cluster, class *clusterv1.ClusterClass, withPools bool) (all Templates, err error) {
	add := func(kind, name string, problem error, target func() fill.Target) {
		switch {
		case message.IsProblem(problem):
			all.Problems = append(all.Problems, fmt.Errorf("%s %s: %w", kind, name, problem))
		case problem != nil:
			err = problem
		case !target().IsRuledOut(cluster, class):
			all.Targets = append(all.Targets, target())
		}
	}
	keys, unreadable := claims.TemplatesOf(cluster, class)
	for _, key := range keys {
		t, problem := ClaimTemplate(ctx, from, key, cluster, class)
		add(ippoolv1.IPAddressClaimTemplateKind, key.Name, problem, func() fill.Target { return fill.OfClaims(t) })
	}
	var names []string
	if class != nil && withPools {
		// The Cluster's condition reports a list that cannot be read.
		names, _ = topology.PoolTemplatesOf(cluster, class)
	}
	for _, name := range names {
		t, problem := PoolTemplate(ctx, from, name, cluster, class)
		if t != nil {
			parsed, _ := stamp.Parse(t)
			all.Stamps = append(all.Stamps, parsed)
		}
		if t == nil || len(t.Spec.Outputs) > 0 {
			add(ippoolv1.IPPoolTemplateKind, name, problem, func() fill.Target { return fill.OfOutputs(t) })
		}
	}
	if problem := cmp.Or(unreadable, fill.CheckTogether(all.Targets)); problem != nil {
		all.Problems = append(all.Problems, problem)
	}
	return all, err
}

// Misfit returns a *message.Problem if a new Cluster of one of the classes could not be served from a template.
// inputs are the variables that it reads, and sample has values that it could give.
func Misfit(ctx context.Context, from client.Reader, classes []clusterv1.ClusterClass, target fill.Target, inputs []topology.Path, sample fill.Values) error {
	for i := range classes {
		class := &classes[i]
		cluster := NewClusterOf(class)
		all, err := TemplatesOf(ctx, from, cluster, class, true)
		for _, p := range inputs {
			_, undefined := p.Definition(class)
			err = cmp.Or(err, undefined)
		}
		if err := cmp.Or(err, target.CheckTypes(class), target.CheckBeside(all.Targets), target.CheckSchema(cluster, class, sample)); err != nil {
			return err
		}
	}
	return nil
}

// NewClusterOf returns a Cluster of a class that has no variables.
func NewClusterOf(class *clusterv1.ClusterClass) *clusterv1.Cluster {
	cluster := &clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: class.Namespace}}
	cluster.Spec.Topology.ClassRef.Name = class.Name
	return cluster
}
