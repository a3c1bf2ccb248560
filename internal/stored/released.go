package stored

import (
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// Released is the IPs of deleted claims whose reuse grace period was still running when a move began.
type Released struct {
	IPs   iprange.Set
	Until time.Time
}

// ReleasedOf reads a pool's annotation. One that cannot be read counts as expired.
func ReleasedOf(pool metav1.Object) Released {
	text, list, ok := strings.Cut(pool.GetAnnotations()[ippoolv1.ReleasedAnnotation], " ")
	if !ok {
		return Released{}
	}
	until, _ := time.Parse(time.RFC3339, text)
	ips, _ := iprange.ParseList(list)
	return Released{IPs: ips, Until: until}
}

// String returns the value of the annotation.
func (r Released) String() string {
	return r.Until.UTC().Format(time.RFC3339) + " " + r.IPs.String()
}
