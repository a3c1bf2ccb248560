package main

import (
	"context"
	"fmt"
	"net"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network/reserve"
	"github.com/cluster-api-ippool/ippool/internal/plugin/restore"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// acceptRestore reserves the IPs that were handed out after the backup, as far as Nodes show them, and lets the hold end.
// A cluster-scoped pool is resumed for all the namespaces that have been restored.
func (s *steering) acceptRestore(ctx context.Context, force bool) error {
	pool, err := s.findPool(ctx)
	held := restore.Held(pool.Facts)
	if err != nil || len(held) == 0 {
		return err
	}
	var nodes []corev1.Node
	reachedAll := true
	for _, ns := range held {
		for _, cluster := range ns.LiveClusters() {
			s.showProgress("Reading the Nodes of Cluster " + cluster)
			some, err := s.nodesOf(ctx, client.ObjectKey{Namespace: ns.Name, Name: cluster})
			if nodes = append(nodes, some...); err != nil {
				s.say("Cannot read the Nodes of Cluster %s/%s: %s", ns.Name, cluster, plain(err.Error()))
				reachedAll = false
			}
		}
	}
	found := restore.Unknown(pool.Facts, nodes)
	for _, f := range found {
		s.printf("%s will be reserved: Node %s has it, and no claim does.\n", f.IP, plain(f.Node))
	}
	if !reachedAll && !force {
		return no("IPPool %s is still held, since those Clusters may have IPs that the backup does not know. Make them reachable, or put their IPs into an IPReservation and add --force.", s.key.Name)
	}
	if len(found) == 0 {
		s.say("Of the %d Nodes that were read, none has an IP of the pool that the backup does not know.", len(nodes))
	}
	if left := facts.NewIndex(pool.Facts).Applying.For(ippoolv1.Moved); len(left) > 0 {
		s.say("IPReservation %s says that IPs of this pool have moved to another management cluster. If the backup is older than that move, do not go on.", message.List(left.Names()))
	}
	if proceed, err := s.ask(s.app, "Does the backup's management cluster allocate no more, and is every other IP that it has handed out since reserved?"); !proceed {
		return err
	}
	if err := reserve.Apply(ctx, s, restore.Reserve(pool.Facts, found)...); err != nil {
		return err
	}
	// Every replica of the manager is to have seen them before the pool serves.
	if len(found) > 0 {
		time.Sleep(move.ProviderLag)
	}
	for _, ns := range held {
		patch := objectmeta.Edit{Annotations: objectmeta.Changes{ippoolv1.LedgerAnnotation: new(ns.Ledger.Accept(ns.IPPool))}}.Patch(ns.IPPool.UID, "")
		if err := s.Patch(ctx, ns.IPPool.DeepCopy(), client.RawPatch(types.MergePatchType, patch), client.FieldOwner(ippoolv1.FieldManager)); err != nil {
			return err
		}
	}
	return nil
}

// nodesOf reads a workload cluster with the kubeconfig that Cluster API keeps for it.
func (s *steering) nodesOf(ctx context.Context, cluster client.ObjectKey) ([]corev1.Node, error) {
	kubeconfig, err := secret.Get(ctx, s, cluster, secret.Kubeconfig)
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.Load(kubeconfig.Data[secret.KubeconfigDataName])
	if err != nil {
		return nil, err
	}
	// Whoever may write the Secret must not get to run a program, or to read a file, as the caller.
	for _, user := range config.AuthInfos {
		if user.Exec != nil || user.AuthProvider != nil || user.TokenFile+user.ClientKey+user.ClientCertificate != "" {
			return nil, fmt.Errorf("the kubeconfig in Secret %s runs a program or reads a file, which this command does not do", kubeconfig.Name)
		}
	}
	rest, err := clientcmd.NewDefaultClientConfig(*config, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	rest.Timeout, rest.Dial = s.timeout, (&net.Dialer{Timeout: dialTimeout}).DialContext
	workload, err := corev1client.NewForConfig(rest)
	if err != nil {
		return nil, err
	}
	nodes, err := workload.Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return nodes.Items, nil
}
