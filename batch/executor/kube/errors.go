package kube

import (
	"errors"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// statusOf is nil unless the API server itself answered.
func statusOf(err error) *metav1.Status {
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return &refusal.ErrStatus
	}
	return nil
}

// isTransient reports whether a request failed through no fault of its own, and so should be sent
// again. That includes a full quota, and a permission that the server lacks. Failing every job in the
// queue would not help whoever has to mend those.
func isTransient(err error) bool {
	status := statusOf(err)
	if status == nil {
		return err != nil
	}
	switch status.Code {
	case http.StatusUnauthorized, http.StatusRequestTimeout, http.StatusTooManyRequests:
		return true
	case http.StatusConflict:
		return status.Reason != metav1.StatusReasonAlreadyExists
	case http.StatusForbidden:
		return lacksPermission(err) ||
			containsAny(status.Message, "exceeded quota", "status unknown for quota", "not yet ready to handle request")
	}
	// An object that the API server takes and etcd does not is a 500 too.
	isTooLarge := containsAny(status.Message, "request is too large", "message larger than max")
	return status.Code >= http.StatusInternalServerError && !isTooLarge
}

// lacksPermission tells a refusal by the server's role from others with the same status, such as a quota's.
func lacksPermission(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), `in API group ""`)
}

func containsAny(text string, parts ...string) bool {
	for _, part := range parts {
		if strings.Contains(text, part) {
			return true
		}
	}
	return false
}
