package message

import (
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

// Problem is the reason and message of a condition.
type Problem struct {
	Reason, Message string
}

// Problemf returns a Problem with a formatted message.
func Problemf(reason, format string, args ...any) *Problem {
	return &Problem{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (p *Problem) Error() string { return p.Message }

// IsProblem reports whether an error is a Problem, whose end an event tells, and no failure to try again after.
func IsProblem(err error) bool {
	_, is := errors.AsType[*Problem](err)
	return is
}

// ReasonOf returns a Problem's reason, and RequestFailed for any other error.
func ReasonOf(err error) string {
	if problem, ok := errors.AsType[*Problem](err); ok {
		return problem.Reason
	}
	return ippoolv1.RequestFailedReason
}

// UnlessProblem returns nil in place of a Problem.
func UnlessProblem(err error) error {
	if IsProblem(err) {
		return nil
	}
	return err
}

// maxMessage is the limit of a condition's message, as Cluster API has it.
const maxMessage = 10000

// Condition returns one without its type. The text is cut to fit.
func Condition(status metav1.ConditionStatus, reason, text string) metav1.Condition {
	return metav1.Condition{Status: status, Reason: reason, Message: Clip(text, maxMessage)}
}

// ReadyUnless returns a Ready condition that is false if there is a problem.
func ReadyUnless(problem error) metav1.Condition {
	if problem == nil {
		return Condition(metav1.ConditionTrue, ippoolv1.ReadyReason, "")
	}
	return Condition(metav1.ConditionFalse, ReasonOf(problem), problem.Error())
}
