package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utilyaml "sigs.k8s.io/cluster-api/util/yaml"
)

// templater turns manifests into a Helm template. A field first gets a placeholder, since an action is no YAML.
type templater struct {
	// replacements has each placeholder, followed by its action.
	replacements []string
}

// value returns the placeholder for the value of an expression.
func (t *templater) value(expression string) string {
	placeholder := fmt.Sprintf("HELM_VALUE_%d_", len(t.replacements))
	t.replacements = append(t.replacements, placeholder, "{{ toJson ("+expression+") }}")
	return placeholder
}

func (t *templater) render(objects []unstructured.Unstructured) ([]byte, error) {
	manifests, err := utilyaml.FromUnstructured(objects)
	return []byte(strings.NewReplacer(append(t.replacements,
		// The alerts and the dashboard have templates of their own.
		"{{", `{{ "{{" }}`,
		"namespace: "+kustomizeNamespace, "namespace: {{ toJson .Release.Namespace }}",
		kustomizeNamespace, "{{ .Release.Namespace }}",
	)...).Replace(string(manifests)) + "\n"), err
}

func read(path string) ([]unstructured.Unstructured, error) {
	manifests, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return utilyaml.ToUnstructured(manifests)
}

func managerTemplates(path string, values *defaults) ([]byte, error) {
	objects, err := read(path)
	if err != nil {
		return nil, err
	}
	var (
		t    templater
		kept []unstructured.Unstructured
	)
	for _, obj := range objects {
		switch obj.GetKind() {
		case "Namespace":
			continue
		case "CustomResourceDefinition":
			// As templates they are upgraded, which those in crds/ never are.
			err = unstructured.SetNestedField(obj.Object, "keep", "metadata", "annotations", "helm.sh/resource-policy")
		case "Deployment":
			err = t.deployment(obj, values)
		}
		if err != nil {
			return nil, fmt.Errorf("%s %s: %w", obj.GetKind(), obj.GetName(), err)
		}
		kept = append(kept, obj)
	}
	return t.render(kept)
}

// deployment takes the defaults from the Deployment, and puts the values in their place.
func (t *templater) deployment(obj unstructured.Unstructured, values *defaults) error {
	var typed appsv1.Deployment
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &typed); err != nil {
		return err
	}
	values.Replicas, values.Pod = typed.Spec.Replicas, typed.Spec.Template.Spec
	containers, _, err := unstructured.NestedSlice(obj.Object, "spec", "template", "spec", "containers")
	if err != nil || len(containers) != 1 {
		return errors.Join(errors.New("the chart expects one container"), err)
	}
	values.Container = values.Pod.Containers[0]
	args, err := toJSON(values.Container.Args)

	container := containers[0].(map[string]any)
	container["image"] = t.value(`printf "%s:%s" .Values.image.repository .Values.image.tag`)
	container["imagePullPolicy"] = t.value(".Values.image.pullPolicy")
	container["resources"] = t.value(".Values.resources")
	container["args"] = t.value(fmt.Sprintf("concat (fromJsonArray %q) (default list .Values.extraArgs)", args))
	errs := []error{
		err,
		unstructured.SetNestedSlice(obj.Object, containers, "spec", "template", "spec", "containers"),
		unstructured.SetNestedField(obj.Object, t.value(".Values.replicas"), "spec", "replicas"),
	}
	for _, field := range []string{"imagePullSecrets", "nodeSelector", "tolerations", "affinity", "topologySpreadConstraints", "priorityClassName"} {
		errs = append(errs, unstructured.SetNestedField(obj.Object, t.value(".Values."+field), "spec", "template", "spec", field))
	}
	return errors.Join(errs...)
}

func monitoringTemplates(path string) ([]byte, error) {
	objects, err := read(path)
	if err != nil {
		return nil, err
	}
	var t templater
	for _, obj := range objects {
		own, err := toJSON(obj.GetLabels())
		if err == nil {
			merged := fmt.Sprintf("merge (dict) (fromJson %q) (default dict .Values.monitoring.labels)", own)
			err = unstructured.SetNestedField(obj.Object, t.value(merged), "metadata", "labels")
		}
		if err != nil {
			return nil, fmt.Errorf("%s %s: %w", obj.GetKind(), obj.GetName(), err)
		}
	}
	manifests, err := t.render(objects)
	return fmt.Appendf(nil, "{{- if .Values.monitoring.enabled }}\n%s{{- end }}\n", manifests), err
}

// kustomizeNamespace is the manager's namespace in config/default.
const kustomizeNamespace = "capi-ippool-system"
