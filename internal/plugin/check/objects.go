package check

import (
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/plugin/graph"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

const (
	nameClashReason  = "NameClash"
	missingCRDReason = "MissingCRD"
)

// Reasons of findings that the copies of an interrupted move can cause.
const (
	TerminatingReason     = "Terminating"
	DeletedOnTargetReason = "DeletedOnTarget"
	LeftoversReason       = "Leftovers"
)

// objectCheck goes through the ways in which clusterctl refuses a namespace, sticks on it, or leaves a part of it behind.
type objectCheck struct {
	source, target *Side
	listing        graph.Listing
	copied         graph.Objects
	verdicts       []Verdict
}

func ofObjects(source Side, target *Side, namespace string) []Verdict {
	c := &objectCheck{source: &source, target: target, listing: source.Graph.Listing(namespace, nil)}
	if c.listing.IsEmpty() {
		return nil
	}
	c.copied = c.listing.Copied()
	for _, o := range c.listing.Objects {
		c.add(o, slices.Concat(c.refusal(o), c.ofClass(o))...)
	}
	for _, o := range c.copied {
		c.add(o, c.delay(o)...)
	}
	for _, tie := range c.listing.Ties() {
		c.add(tie.Object, c.ofTie(tie)...)
	}
	findings := ofGitOps(c.listing.Moving())
	if target != nil {
		findings = append(findings, c.onTarget()...)
	}
	if len(findings) > 0 {
		c.verdicts = append(c.verdicts, NewVerdict(namespace, "Namespace", namespace, findings...))
	}
	return c.verdicts
}

func (c *objectCheck) add(o graph.Object, findings ...Finding) {
	if len(findings) > 0 {
		c.verdicts = append(c.verdicts, NewVerdict(c.listing.Namespace, o.Kind.Kind, o.Name, findings...))
	}
}

// refusal returns why clusterctl would not start.
func (c *objectCheck) refusal(o graph.Object) []Finding {
	const paused, provisioning = "Paused", "Provisioning"
	switch {
	case o.LeftPaused:
		return []Finding{handled(unsafe(paused, "clusterctl has left the class paused after another move, and so would refuse this one. "+
			"Unpause it: kubectl annotate clusterclasses.cluster.x-k8s.io %s -n %s %s-", o.Name, o.Namespace, clusterv1.PausedAnnotation))}
	case o.PausedByClusterctl():
		return []Finding{handled(unsafe(paused, "clusterctl has paused it. If that move is no longer running, end it with kubectl ippool recover."))}
	case o.Cluster != nil && o.Cluster.Held:
		// Its own verdict says what it waits for.
	case o.Cluster != nil && o.Cluster.Paused, o.IsClass() && stored.IsPaused(&o):
		return []Finding{unsafe(paused, "clusterctl moves no namespace with a paused Cluster or class. Find out why it is paused, and unpause it.")}
	case o.Provisioning && o.Cluster == nil:
		return []Finding{unsafe(provisioning, "clusterctl does not start while a Machine has no Node. Wait for it, or delete it.")}
	case o.Provisioning, o.Cluster != nil && c.listing.Objects.Any(func(shim graph.Object) bool { return shim.String() == "Secret "+o.Name+"-shim" }):
		return []Finding{unsafe(provisioning, "clusterctl does not start while a Cluster is being provisioned. Wait for it.")}
	}
	return nil
}

// ofClass is for a Cluster's class in another namespace, which clusterctl fetches by itself.
func (c *objectCheck) ofClass(o graph.Object) (findings []Finding) {
	if _, found := c.source.Graph.Find(o.ClassIdentity()); o.Class.Name != "" && o.Class.Namespace != o.Namespace && !found {
		return []Finding{unsafe("ClassNotFound", "clusterctl fails without the Cluster's class %s. Create it.", o.Class)}
	}
	if !o.IsClass() || o.Namespace == c.listing.Namespace {
		return nil
	}
	for _, id := range o.Templates {
		if _, found := c.source.Graph.Find(id); !found {
			findings = append(findings, unsafe("ClassNotFound", "clusterctl fails without the class's %s %s/%s. Create it.", id.Kind.Kind, id.Namespace, id.Name))
		}
	}
	var lacking []string
	for _, template := range c.source.Graph.In(o.Namespace) {
		ours := template.Kind.Group == ippoolv1.GroupVersion.Group && slices.ContainsFunc(template.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == o.UID })
		if ours && !c.targetHas(template) {
			lacking = append(lacking, template.String())
		}
	}
	if len(lacking) > 0 {
		findings = append(findings, warning(TemplateStaysReason, "clusterctl copies the class without %s. The Clusters keep their IPs, but get no new pool or address on the target "+
			"until you move namespace %s too.", message.List(lacking), o.Namespace))
	}
	return findings
}

func (c *objectCheck) targetHas(o graph.Object) (found bool) {
	if c.target != nil {
		_, found = c.target.Graph.Find(o.Identity())
	}
	return found
}

// TemplateStaysReason is that of a warning that a class would arrive without its IPPoolTemplates or IPAddressClaimTemplates.
const TemplateStaysReason = "TemplateStaysBehind"

// delay returns why clusterctl would wait for an object, or not find it.
func (c *objectCheck) delay(o graph.Object) []Finding {
	switch block, blocks := o.Annotations[clusterctlv1.BlockMoveAnnotation]; {
	case stored.IsDeleting(&o) && !isOfPool(o):
		return []Finding{unsafe(TerminatingReason, "It is being deleted, so clusterctl would bring it back to life on the target, or fail to find it. Wait until it is gone.")}
	case blocks && block != ippoolv1.ManagedValue:
		return []Finding{warning("BlocksMove", "clusterctl waits until its controller has removed the annotation %s, and fails after six minutes.", clusterctlv1.BlockMoveAnnotation)}
	case o.Changing != "":
		return []Finding{warning("Changing", "The Cluster shows %s. clusterctl misses the Machines that come after it has started, and fails on those that go. Wait until that is over.", o.Changing)}
	}
	return nil
}

// isOfPool reports whether a pool's own verdict covers the object.
func isOfPool(o graph.Object) bool {
	return o.Kind.GroupKind == provider.IPPoolGroupKind || strings.HasPrefix(o.Kind.Group, "ipam.")
}

func (c *objectCheck) ofTie(tie graph.Tie) []Finding {
	owner := schema.FromAPIVersionAndKind(tie.Owner.APIVersion, tie.Owner.Kind).GroupKind()
	switch o := tie.Object; {
	case owner == graph.ClassKind && o.Namespace != c.listing.Namespace:
		return []Finding{unsafe("SharedTemplate", "The template also belongs to ClusterClass %[1]s, which clusterctl does not fetch, and so it fails. "+
			"Give that class a template of its own, and then take it out of this one's ownerReferences: kubectl edit %[2]s %[3]s -n %[4]s", tie.Owner.Name, o.Kind.Resource.GroupResource(), o.Name, o.Namespace)}
	case isOfPool(o), o.Namespace == "":
		return nil
	default:
		return []Finding{unsafe(ippoolv1.OwnerStaysBehindReason, "clusterctl would leave it behind, because it does not move its owner %s %s. Remove the owner reference, or make the owner move.",
			tie.Owner.Kind, tie.Owner.Name)}
	}
}

// onTarget returns what is wrong with the target's namespace, and adds the verdicts on its objects.
func (c *objectCheck) onTarget() (findings []Finding) {
	there := c.target.Graph.Listing(c.listing.Namespace, c.source.Graph)
	for _, o := range c.listing.Clashes(there).Where(func(o graph.Object) bool { return o.Kind.Kind != "IPAddress" }) {
		c.add(o, unsafe(nameClashReason, "The target has one of this name with another spec, and clusterctl would stick on overwriting it. Make the two equal, or give one of them another name."))
	}
	missing, namespaces := sets.New[string](), sets.New[string]()
	for _, o := range c.copied {
		if namespaces.Insert(o.Namespace); !serves(c.target.CRDs, o.Kind.Resource) {
			missing.Insert(o.Kind.String() + " " + o.Kind.Resource.Version)
		}
		switch namesake, found := c.target.Graph.Find(o.Identity()); {
		case !found:
		case namesake.Cluster != nil && !namesake.PausedByClusterctl():
			c.add(o, unsafe(nameClashReason, "The target has a Cluster of this name, which clusterctl would overwrite. If GitOps has made it there, suspend that, and remove the Cluster."))
		case namesake.IsClass() && namesake.Spec != o.Spec && c.target.Graph.ClustersOf(o.Identity()).Any(func(cluster graph.Object) bool { return !cluster.IsCopyOfCluster() }):
			c.add(o, unsafe(nameClashReason, "The target's Clusters use a class of this name with another spec. clusterctl would overwrite it, and they could roll. Make the two equal."))
		case stored.IsDeleting(&namesake) && !isOfPool(o):
			c.add(o, unsafe(TerminatingReason, "The target has one of this name that is being deleted, and the copy would go with it. Wait until it is gone."))
		}
	}
	if len(missing) > 0 {
		findings = append(findings, unsafe(missingCRDReason, "The target does not serve %s. Install or upgrade the providers there first.", message.List(sets.List(missing))))
	}
	for _, name := range c.target.Terminating {
		if namespaces.Has(name) {
			findings = append(findings, unsafe(TerminatingReason, "Namespace %s is being deleted on the target. Wait until it is gone.", name))
		}
	}
	return findings
}

func serves(crds []apiextensionsv1.CustomResourceDefinition, resource schema.GroupVersionResource) bool {
	return resource.Group == "" || slices.ContainsFunc(crds, func(crd apiextensionsv1.CustomResourceDefinition) bool {
		return crd.Name == resource.GroupResource().String() && apihelpers.HasServedCRDVersion(&crd, resource.Version)
	})
}
