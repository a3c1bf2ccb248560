package claims

import (
	"cmp"
	"net/netip"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	"go4.org/netipx"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/fill"
	"github.com/cluster-api-ippool/ippool/internal/template/topology"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/test/objects"
)

var pool = iprange.Of(netipx.MustParseIPRange("10.0.0.10-10.0.0.250"))

func classWith(variables ...clusterv1.ClusterClassVariable) *clusterv1.ClusterClass {
	return &clusterv1.ClusterClass{ObjectMeta: metav1.ObjectMeta{Name: "class"}, Spec: clusterv1.ClusterClassSpec{Variables: variables}}
}

func required(name string, schema clusterv1.JSONSchemaProps) clusterv1.ClusterClassVariable {
	return clusterv1.ClusterClassVariable{Name: name, Required: new(true), Schema: clusterv1.VariableSchema{OpenAPIV3Schema: schema}}
}

func manifest() *clusterv1.Cluster {
	return &clusterv1.Cluster{
		ObjectMeta: metav1.ObjectMeta{Name: "prod"},
		Spec:       clusterv1.ClusterSpec{Topology: clusterv1.Topology{ClassRef: clusterv1.ClusterClassRef{Name: "class"}}},
	}
}

var text = clusterv1.JSONSchemaProps{Type: "string"}

// world is a Cluster, its one template, and a provider that serves claims one at a time.
type world struct {
	Facts
	// own are the addresses in the Cluster's manifest.
	own []string
	// handedOut counts the IPs that the provider has picked.
	handedOut byte
}

func newWorld(t *rapid.T) *world {
	w := &world{Facts: Facts{Template: &Template{ObjectMeta: metav1.ObjectMeta{Name: "api"}}, Pinnable: pool}}
	spec, schema, most := &w.Template.Spec, text, 1
	if rapid.Bool().Draw(t, "list") {
		spec.Count, schema, most = new(rapid.Int32Range(1, 4).Draw(t, "count")), clusterv1.JSONSchemaProps{Type: "array", Items: &text}, 3
	} else if rapid.Bool().Draw(t, "endpoint") {
		spec.ControlPlaneEndpoint = &ippoolv1.ControlPlaneEndpoint{Port: 6443}
	}
	spec.Variable = rapid.SampledFrom([]string{"", "vip", "network.vip"}).Draw(t, "variable")
	w.Class = classWith(required("vip", schema), required("network", clusterv1.JSONSchemaProps{Type: "object", Properties: map[string]clusterv1.JSONSchemaProps{"vip": schema}}))
	if spec.Variable != "" {
		w.own = rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"10.0.0.200", " 10.0.0.201", "10.9.9.9", "api.example.com"}), 0, most, rapid.ID).Draw(t, "own")
	}
	w.Cluster = w.manifest()
	fill.Hold(w.Cluster, w.Class, []fill.Target{fill.OfClaims(w.Template)})
	return w
}

func (w *world) manifest() *clusterv1.Cluster {
	cluster := manifest()
	if len(w.own) > 0 {
		fill.OfClaims(w.Template).Carry(cluster, w.Class, fill.OfIPs(w.own))
	}
	return cluster
}

// reconcile makes at most that many of the plan's claims, as a manager does that is killed.
func (w *world) reconcile(writes int) {
	p := Decide(w.Facts)
	w.Claims = slices.DeleteFunc(w.Claims, func(c Claim) bool { return slices.Contains(p.Delete, c.Name) })
	for _, c := range p.Create[:min(writes, len(p.Create))] {
		w.Claims = append(w.Claims, Claim{Name: c.Name, Ours: true, Pin: c.Pin, Pinned: c.Pin.IsValid()})
	}
	if stored.IsHeld(w.Cluster) && !p.IsReady() {
		return
	}
	after := w.Cluster.DeepCopy()
	if p.IsReady() {
		fill.Fill(after, w.Class, Grant(w.Facts, p))
	} else {
		ForgetGivenUp(after, w.Facts)
	}
	if stored.IsHeld(after) && fill.EndHold(after) == nil {
		after.Spec.InfrastructureRef.Name = "built"
	}
	w.Cluster = after
}

func (w *world) bind(i int) {
	if c := &w.Claims[i]; !c.IP.IsValid() {
		c.IP = cmp.Or(c.Pin, netip.AddrFrom4([4]byte{10, 0, 0, 10 + w.handedOut}))
		w.handedOut++
	}
}

func TestAClusterKeepsItsAddressesAndNeverRunsWithAPlaceholder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, w := NewWithT(t), newWorld(t)
		var had []string
		t.Repeat(map[string]func(*rapid.T){
			"reconcile": func(t *rapid.T) { w.reconcile(rapid.IntRange(0, 4).Draw(t, "writes")) },
			"bind": func(t *rapid.T) {
				if len(w.Claims) > 0 {
					w.bind(rapid.IntRange(0, len(w.Claims)-1).Draw(t, "claim"))
				}
			},
			"replace": func(*rapid.T) {
				again := w.manifest()
				again.Spec.InfrastructureRef = w.Cluster.Spec.InfrastructureRef
				fill.Keep(w.Cluster, again, nil)
				if stored.IsHeld(again) {
					fill.Hold(again, w.Class, []fill.Target{fill.OfClaims(w.Template)})
				}
				w.Cluster = again
			},
			"change the count": func(t *rapid.T) {
				if isList(w.Template) {
					w.Template.Spec.Count = new(rapid.Int32Range(1, 6).Draw(t, "count"))
				}
			},
			"": func(*rapid.T) {
				g.Expect(stored.IsPaused(w.Cluster)).To(Equal(stored.IsHeld(w.Cluster)))
				if stored.IsHeld(w.Cluster) {
					return
				}
				has := w.values()
				g.Expect(topology.ParsePath(w.Template.Spec.Variable).Texts(w.Cluster)).NotTo(ContainElement(HavePrefix("240.")))
				g.Expect(has).NotTo(BeEmpty())
				g.Expect(slices.Equal(has[:min(len(had), len(has))], had)).To(BeTrue(), "it had %v and has %v", had, has)
				for _, ip := range ipsIn(has) {
					g.Expect(slices.ContainsFunc(w.Claims, func(c Claim) bool { return c.IP == ip })).To(Equal(pool.Contains(ip)), "a claim has %s", ip)
				}
				had = has
			},
		})

		for range 2 {
			w.reconcile(ippoolv1.MaxClaimCount)
			for i := range w.Claims {
				w.bind(i)
			}
		}
		settled := w.Cluster
		g.Expect(stored.IsHeld(settled)).To(BeFalse())
		if len(w.own) > 0 {
			g.Expect(w.values()).To(Equal(w.own))
		} else {
			g.Expect(len(w.values())).To(BeNumerically(">=", countOf(w.Template)))
		}
		w.reconcile(ippoolv1.MaxClaimCount)
		g.Expect(w.Cluster).To(Equal(settled), "a Cluster at rest is not written")
	})
}

func TestAManifestFromTheTimeOfTheHoldNeitherPausesNorRenumbers(t *testing.T) {
	g := NewWithT(t)
	w := &world{Facts: Facts{Cluster: manifest(), Template: &Template{ObjectMeta: metav1.ObjectMeta{Name: "api"}, Spec: ippoolv1.IPAddressClaimTemplateSpec{Variable: "vip"}}}}
	w.Class = classWith(required("vip", text))
	fill.Hold(w.Cluster, w.Class, []fill.Target{fill.OfClaims(w.Template)})
	saved := w.Cluster.DeepCopy()
	w.reconcile(1)
	w.bind(0)
	w.reconcile(1)

	fill.Keep(w.Cluster, saved, nil)
	g.Expect(saved.Annotations).To(Equal(w.Cluster.Annotations))
	g.Expect(topology.ParsePath("vip").Texts(saved)).To(ConsistOf("10.0.0.10"))
}

func TestTheRecordOfVersionOneIsReadByItsClusterAndNotByAClone(t *testing.T) {
	const record = `{"v":1,"cluster":"prod","templates":{"api":{"ips":["10.0.0.10"],"variable":"vip","endpoint":true,"given":true}}}`
	g, cluster := NewWithT(t), manifest()
	cluster.Annotations = map[string]string{ippoolv1.ClaimedAnnotation: record, ippoolv1.AddressesAnnotation("api"): "10.0.0.10", "other": ""}
	want := map[string]stored.Claimed{"api": {IPs: []netip.Addr{netip.MustParseAddr("10.0.0.10")}, Variable: "vip", Endpoint: true, Given: true}}

	fill.ForgetOriginal(cluster)
	g.Expect(stored.ClaimedBy(cluster)).To(Equal(want))
	g.Expect(stored.EncodeClaimed("prod", want)).To(Equal(record))
	cluster.Name = "clone"
	fill.ForgetOriginal(cluster)
	g.Expect(cluster.Annotations).To(HaveLen(1))
}

func TestAClaimThatCannotServeMakesWayForOneThatCan(t *testing.T) {
	taken := netip.MustParseAddr("10.0.0.200")
	for cause, claim := range map[string]Claim{"the template has another pool": {OnOtherPool: true}, "the Cluster no longer asks for its pin": {Pin: taken, Pinned: true}} {
		claim.Name, claim.Ours = "prod-api", true
		f := Facts{Cluster: manifest(), Template: &Template{ObjectMeta: metav1.ObjectMeta{Name: "api"}}, Claims: []Claim{claim}}
		NewWithT(t).Expect(Decide(f).Delete).To(ConsistOf("prod-api"), cause)
	}
}

func TestAClaimThatIsMissingFromAnotherPoolIsReplacedByHand(t *testing.T) {
	g, ip := NewWithT(t), netip.MustParseAddr("10.9.9.9")
	f := Facts{Cluster: manifest(), Template: &Template{ObjectMeta: metav1.ObjectMeta{Name: "api"}}, Pinnable: pool}
	fill.OfClaims(f.Template).Record(f.Cluster, stored.Claimed{IPs: []netip.Addr{ip}}, []string{ip.String()})
	g.Expect(Decide(f).Problem).To(MatchError(ContainSubstring("create a claim named prod-api")))
	f.Claims = []Claim{{Name: "prod-api", IP: ip, Pin: ip, Pinned: true, OnOtherPool: true}}
	g.Expect(Decide(f).IsReady()).To(BeTrue())
}

func TestARangeInAListIsClaimedOrRefused(t *testing.T) {
	template := &Template{ObjectMeta: metav1.ObjectMeta{Name: "lb"}, Spec: ippoolv1.IPAddressClaimTemplateSpec{Variable: "addresses", Count: new(int32(2))}}
	with := func(text string) Plan {
		f := Facts{Cluster: manifest(), Template: template, Pinnable: pool}
		topology.ParsePath("addresses").Set(f.Cluster, []any{text})
		return Decide(f)
	}
	g := NewWithT(t)
	g.Expect(with("10.0.0.20 - 10.0.0.22").Create).To(And(HaveLen(3), HaveEach(HaveField("Pin.IsValid()", true))))
	g.Expect(with("10.0.0.20/24").Create).To(HaveLen(1), "that is one IP with its prefix")
	g.Expect(with("10.0.0.0/24").Problem).To(MatchError(ContainSubstring("IPPoolTemplate with outputs")))
}

func TestClaimsGetTheTemplatesMetadataAndAHostnameOfTheirOwn(t *testing.T) {
	g, template, cluster := NewWithT(t), &Template{}, manifest()
	template.Spec.Metadata = ippoolv1.ClaimMetadata{Labels: map[string]string{"for": "{{.cluster.name}}"}, Annotations: map[string]string{"note": "{{ .other }} $1 {{ .claim.name }}"}}
	in := func(namespace, zone string) *ipamv1.IPAddressClaim {
		cluster.Namespace = namespace
		return New(template, cluster, objects.PoolOf("InfobloxIPPool", namespace, "vips", "", `{"dnsZone":"`+zone+`"}`), Claim{Name: "prod-api"})
	}
	g.Expect(Validate(template)).To(BeEmpty())
	g.Expect(in("a", "").Labels).To(HaveKeyWithValue("for", "prod"))
	g.Expect(in("a", "").Annotations).To(Equal(map[string]string{"note": "{{ .other }} $1 prod-api", provider.HostnameAnnotation: "prod-api.a"}))
	g.Expect(in("b", "example.com").Annotations).To(HaveKeyWithValue(provider.HostnameAnnotation, "prod-api.b.example.com"))

	template.Spec.Metadata.Annotations = map[string]string{provider.HostnameAnnotation: "api", ippoolv1.AddressAnnotation: "10.0.0.1"}
	g.Expect(Validate(template)).To(ConsistOf(HaveField("Detail", ContainSubstring("one hostname get one IP")), HaveField("Detail", ContainSubstring("remove it"))))
}
