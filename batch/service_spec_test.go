package batch_test

import (
	"testing"

	"example.com/sheaf/batch"
)

func TestServiceVariables(t *testing.T) {
	if port, service := batch.PortVar("admin-ui"), batch.ServiceVar("model.v2 é", "http"); port != "SHEAF_PORT_ADMIN_UI" || service != "SHEAF_SERVICE_MODEL_V2___HTTP" {
		t.Errorf("got %s and %s", port, service)
	}
}
