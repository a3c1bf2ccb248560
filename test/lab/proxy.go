package lab

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"sync"

	"k8s.io/client-go/rest"
)

// proxy writes a kubeconfig that reaches the cluster through serve.
func (c *Cluster) proxy(kubeconfig, namespace string, serve func(w http.ResponseWriter, req *http.Request, forward http.Handler)) (stop func(), err error) {
	target, err := url.Parse(c.Config.Host)
	if err != nil {
		return nil, err
	}
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.ErrorLog = log.New(io.Discard, "", 0)
	if forward.Transport, err = rest.TransportFor(c.Config); err != nil {
		return nil, err
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { serve(w, req, forward) }))
	server.Config.ErrorLog = forward.ErrorLog
	server.StartTLS()
	config := &rest.Config{Host: server.URL}
	config.CAData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	if err := WriteKubeconfig(kubeconfig, config, namespace); err != nil {
		server.Close()
		return nil, err
	}
	return func() { server.CloseClientConnections(); server.Close() }, nil
}

// LagWatches returns the flag that connects a manager through a proxy. While gate is locked, the manager's watches
// of the resources get no events, as if its caches lagged. Its other requests pass.
func (m *ManagementCluster) LagWatches(gate *sync.RWMutex, resources ...string) (flag string, stop func(), err error) {
	manager, err := Connect(m.path("manager.kubeconfig"))
	if err != nil {
		return "", nil, err
	}
	kubeconfig := m.path("lagging.kubeconfig")
	stop, err = manager.proxy(kubeconfig, ManagerNamespace, func(w http.ResponseWriter, req *http.Request, forward http.Handler) {
		if req.URL.Query().Get("watch") == "true" && slices.Contains(resources, path.Base(req.URL.Path)) {
			w = gatedWriter{ResponseWriter: w, gate: gate}
		}
		forward.ServeHTTP(w, req)
	})
	return "--kubeconfig=" + kubeconfig, stop, err
}

type gatedWriter struct {
	http.ResponseWriter
	gate *sync.RWMutex
}

func (w gatedWriter) Write(data []byte) (int, error) {
	w.gate.RLock()
	defer w.gate.RUnlock()
	return w.ResponseWriter.Write(data)
}

// Unwrap lets the proxy flush.
func (w gatedWriter) Unwrap() http.ResponseWriter {
	return w.ResponseWriter
}
