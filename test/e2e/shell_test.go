package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"
	sigsyaml "sigs.k8s.io/yaml"

	"github.com/cluster-api-ippool/ippool/test/lab"
)

// shell runs a command line with the real kubectl and clusterctl and the released plugin on PATH, and returns what it prints.
func (s site) shell(command, input string) string {
	GinkgoHelper()
	dir := GinkgoT().TempDir()
	Expect(os.Symlink(pluginPath(), filepath.Join(dir, "kubectl-ippool"))).To(Succeed())
	cmd := exec.Command("sh", "-c", command)
	cmd.Env = append(lab.ClusterctlEnv(dir), "KUBECONFIG="+s.Kubeconfig, "PATH="+strings.Join([]string{dir, tools.Kubernetes, tools.ClusterAPI, os.Getenv("PATH")}, ":"))
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	GinkgoWriter.Printf("$ %s\n%s", command, output)
	Expect(err).NotTo(HaveOccurred(), string(output))
	return string(output)
}

// kubectlFile runs a verb such as replace on the manifest of obj, as it would be in Git.
func (s site) kubectlFile(verb string, obj client.Object) string {
	GinkgoHelper()
	obj.GetObjectKind().SetGroupVersionKind(must(s.GroupVersionKindFor(obj)))
	return s.shell("kubectl "+verb+" --validate=false -f -", string(must(sigsyaml.Marshal(obj))))
}

// follow runs the command that a condition's message gives after some words, just as it stands there.
func (s site) follow(conditionType, after string) {
	GinkgoHelper()
	s.shell(commandIn(must(s.condition(conditionType)()).Message, after), "")
}

func commandIn(message, after string) string {
	GinkgoHelper()
	found := regexp.MustCompile(regexp.QuoteMeta(after) + `.*?: (kubectl .*)`).FindStringSubmatch(message)
	Expect(found).To(HaveLen(2), "no command after %q in %q", after, message)
	return found[1]
}

// runbook returns the one block of commands in docs/move.md that has some words, for a move of the site's pool.
func (s site) runbook(words string) string {
	GinkgoHelper()
	return s.documented("move.md", words)
}

// documented does the same for any page.
func (s site) documented(page, words string) string {
	GinkgoHelper()
	return strings.NewReplacer("NAMESPACE", s.namespace, "NAME", s.ippool, "POOL", s.pool.Name, "SOURCE", source.Kubeconfig, "TARGET", target.Kubeconfig).
		Replace(documented(page, "sh", words))
}

// documented returns the one block of code on a page of the docs that is in that language and has some words.
func documented(page, language, words string) string {
	GinkgoHelper()
	blocks := slices.DeleteFunc(blocksOf(page, language), func(block string) bool { return !strings.Contains(block, words) })
	Expect(blocks).To(HaveLen(1), "the blocks in %s with %q", page, words)
	return blocks[0]
}

func blocksOf(page, language string) (blocks []string) {
	GinkgoHelper()
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(must(os.ReadFile(filepath.Join(tools.Repository, "docs", page)))), -1) {
		blocks = append(blocks, block[1])
	}
	return blocks
}
