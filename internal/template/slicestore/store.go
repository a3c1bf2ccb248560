// Package slicestore keeps the slices that have been promised to pools.
package slicestore

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// Store is the ConfigMap that every manager writes to before it carves. Its resourceVersion makes that
// a compare-and-swap, across all templates and whoever believes that they lead.
type Store struct {
	key    client.ObjectKey
	live   client.Reader
	client client.Client
	// mu only saves one manager's workers from conflicts with each other.
	mu sync.Mutex
}

// New returns the store in the manager's namespace.
func New(namespace string, live client.Reader, writer client.Client) *Store {
	return &Store{key: client.ObjectKey{Namespace: namespace, Name: stored.SlicesConfigMap}, live: live, client: client.WithFieldOwner(writer, ippoolv1.FieldManager)}
}

// Update reads the slices from the API server, and stores what change makes of them. It fails with a conflict,
// or because the ConfigMap already exists, if another manager has written in between.
func (s *Store) Update(ctx context.Context, change func(*stored.Slices) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.key.Namespace, Name: s.key.Name}}
	if err := s.live.Get(ctx, s.key, config); client.IgnoreNotFound(err) != nil {
		return s.failed(err)
	}
	slices, err := stored.DecodeSlices(config.Data[stored.SlicesKey])
	if err != nil {
		return s.failed(err)
	}
	before, err := slices.Encode()
	if err := cmp.Or(err, change(&slices)); err != nil {
		return err
	}
	after, err := slices.Encode()
	if err != nil || after == before {
		return err
	}
	if config.Data = map[string]string{stored.SlicesKey: after}; config.ResourceVersion == "" {
		return s.failed(s.client.Create(ctx, config))
	}
	return s.failed(s.client.Update(ctx, config))
}

func (s *Store) failed(err error) error {
	if apierrors.IsNotFound(err) {
		// It must not pass for an object that changed meanwhile.
		return fmt.Errorf("the manager's namespace %s, or its ConfigMap %s, does not exist", s.key.Namespace, s.key.Name)
	} else if err != nil {
		return fmt.Errorf("using the manager's ConfigMap %s: %w", s.key.Name, err)
	}
	return nil
}
