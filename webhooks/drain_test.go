package webhooks

import (
	"net/http"
	"net/http/httptest"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

func TestAServerThatIsStoppingAnswersAndEndsTheConnection(t *testing.T) {
	g, stopping := NewWithT(t), make(chan struct{})
	server := Draining(webhook.NewServer(webhook.Options{}), stopping)
	server.Register("/hook", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusAccepted) }))
	call := func() *httptest.ResponseRecorder {
		answer := httptest.NewRecorder()
		server.WebhookMux().ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/hook", nil))
		return answer
	}

	g.Expect(call()).To(And(HaveHTTPStatus(http.StatusAccepted), HaveHTTPHeaderWithValue("Connection", "")))
	close(stopping)
	g.Expect(call()).To(And(HaveHTTPStatus(http.StatusAccepted), HaveHTTPHeaderWithValue("Connection", "close")))
}
