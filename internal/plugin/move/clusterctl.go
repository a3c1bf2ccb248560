package move

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

// oldestClusterctl is the first that moves objects of Cluster API's v1beta2.
var oldestClusterctl = version.MustParseGeneric("v1.11")

// CheckVersion reads the output of clusterctl version -o json. A build from source has no version, and passes.
func CheckVersion(output []byte) error {
	var printed struct {
		Clusterctl *struct {
			GitVersion string `json:"gitVersion"`
		} `json:"clusterctl"`
	}
	if json.Unmarshal(output, &printed) != nil || printed.Clusterctl == nil {
		return errors.New("it is no clusterctl")
	}
	if has, err := version.ParseGeneric(printed.Clusterctl.GitVersion); err == nil && has.Major() > 0 && has.LessThan(oldestClusterctl) {
		return fmt.Errorf("it is %s, and v%s or later is needed", printed.Clusterctl.GitVersion, oldestClusterctl)
	}
	return nil
}

// stuckAfter is how often clusterctl may fail one request in the same way, which takes it about twenty seconds.
// It would go on for minutes, and then do so for each of the other objects.
const stuckAfter = 8

// Log follows what clusterctl move -v 5 prints. Only the progress shown and the time to give up depend on its wording.
type Log struct {
	// Phase is what clusterctl is doing, and Cause is the last error that it has printed.
	Phase, Cause string
	repeats      int
}

// Read takes in a line.
func (l *Log) Read(line string) {
	for start, phase := range map[string]string{"Creating objects in the target": "copying", "Deleting objects from the source": "deleting the originals"} {
		if strings.HasPrefix(line, start) {
			l.Phase = phase
		}
	}
	if cause, found := strings.CutPrefix(line, "Error: "); found {
		l.Cause = cause
	}
	// Another provider's block-move is for clusterctl to wait out.
	if _, cause, found := strings.Cut(line, "Retrying with backoff cause="); found && !strings.Contains(cause, "not ready to move") {
		if unquoted, err := strconv.Unquote(cause); err == nil {
			cause = unquoted
		}
		if cause != l.Cause {
			l.repeats = 0
		}
		l.Cause, l.repeats = cause, l.repeats+1
	}
}

// IsStuck reports whether clusterctl is to be stopped.
func (l *Log) IsStuck() bool {
	return l.repeats >= stuckAfter
}
