package cli

import (
	"bytes"
	"encoding/json"
)

// rawObject is a JSON object whose members keep the form in which they were written.
type rawObject map[string]json.RawMessage

// parseObject is for text that has been checked. It returns an empty object if the text is absent or null.
func parseObject(text []byte) rawObject {
	var object rawObject
	_ = json.Unmarshal(text, &object)
	if object == nil {
		return rawObject{}
	}
	return object
}

// withField returns an object's text with the member at a path set to a string.
func withField(text []byte, path []string, value string) []byte {
	if len(path) == 0 {
		return encodeJSON(value)
	}
	object := parseObject(text)
	object[path[0]] = withField(object[path[0]], path[1:], value)
	return encodeJSON(object)
}

// marshalJSON leaves <, > and & as they are, so that a command stays readable.
func marshalJSON(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(text.Bytes()), err
}

// encodeJSON is marshalJSON for a value that always has a JSON form.
func encodeJSON(value any) json.RawMessage {
	text, _ := marshalJSON(value)
	return text
}
