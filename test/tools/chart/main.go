// This command packs the Helm chart. Its templates and default values come from kustomize's output,
// so that the chart installs what the other manifests do.
package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	corev1 "k8s.io/api/core/v1"
)

// options is the command line.
type options struct {
	source, manager, monitoring, image, version, out string
}

// defaults is what the files in the source directory are filled with.
type defaults struct {
	Version, Repository, Tag string
	Replicas                 *int32
	Pod                      corev1.PodSpec
	Container                corev1.Container
}

type file struct {
	name    string
	content []byte
}

func main() {
	var o options
	flag.StringVar(&o.source, "source", "", "The directory with Chart.yaml, values.yaml, the schema and rights.yaml.")
	flag.StringVar(&o.manager, "manager", "", "The output of kustomize for the manager.")
	flag.StringVar(&o.monitoring, "monitoring", "", "The output of kustomize for monitoring.")
	flag.StringVar(&o.image, "image", "", "The image's name and tag.")
	flag.StringVar(&o.version, "version", "", "The release.")
	flag.StringVar(&o.out, "out", "", "The archive to write.")
	flag.Parse()
	if err := write(o); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func write(o options) error {
	colon := strings.LastIndex(o.image, ":")
	if colon < strings.LastIndex(o.image, "/") || colon < 0 {
		return fmt.Errorf("IMAGE: %s has no tag: end it in :%s", o.image, o.version)
	}
	values := defaults{Version: strings.TrimPrefix(o.version, "v"), Repository: o.image[:colon], Tag: o.image[colon+1:]}
	manager, err := managerTemplates(o.manager, &values)
	if err != nil {
		return err
	}
	monitoring, err := monitoringTemplates(o.monitoring)
	if err != nil {
		return err
	}
	rights, err := os.ReadFile(filepath.Join(o.source, "rights.yaml"))
	if err != nil {
		return err
	}
	files := []file{{"templates/rights.yaml", rights}}
	for _, name := range []string{"Chart.yaml", "values.yaml", "values.schema.json"} {
		var content bytes.Buffer
		source, err := template.New(name).Funcs(template.FuncMap{"json": toJSON}).ParseFiles(filepath.Join(o.source, name))
		if err == nil {
			err = source.Execute(&content, values)
		}
		if err != nil {
			return err
		}
		files = append(files, file{name, content.Bytes()})
	}
	return pack(o.out, append(files, file{"templates/manager.yaml", manager}, file{"templates/monitoring.yaml", monitoring}))
}

func toJSON(value any) (string, error) {
	data, err := json.Marshal(value)
	return string(data), err
}

// pack gives the same bytes for the same files.
func pack(path string, files []file) error {
	var out bytes.Buffer
	compressed := gzip.NewWriter(&out)
	archive := tar.NewWriter(compressed)
	for _, f := range files {
		if err := archive.WriteHeader(&tar.Header{Name: "ippool/" + f.name, Mode: 0o644, Size: int64(len(f.content))}); err != nil {
			return err
		}
		if _, err := archive.Write(f.content); err != nil {
			return err
		}
	}
	if err := errors.Join(archive.Close(), compressed.Close()); err != nil {
		return err
	}
	return os.WriteFile(path, out.Bytes(), 0o644)
}
