package webhooks

import (
	"net/http"

	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

// Draining returns a server that, once stopping is closed, ends each connection with its next answer.
//
// The API server goes on using an open connection to a pod that has left the Service. It does not repeat a call that
// meets the end of that connection: it refuses the write, or skips the guard.
func Draining(server webhook.Server, stopping <-chan struct{}) webhook.Server {
	return draining{Server: server, stopping: stopping}
}

type draining struct {
	webhook.Server
	stopping <-chan struct{}
}

// Register implements webhook.Server.
func (d draining) Register(path string, hook http.Handler) {
	d.Server.Register(path, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		select {
		case <-d.stopping:
			w.Header().Set("Connection", "close")
		default:
		}
		hook.ServeHTTP(w, req)
	}))
}
