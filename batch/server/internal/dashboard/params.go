package dashboard

import (
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/validate"
	"example.com/sheaf/batch/server/internal/app"
)

// withForm reads a form, and puts its reason in the trail.
func withForm(handle handler) handler {
	const maxFormBytes = 64 << 10
	return func(c *call) error {
		body, err := c.ReadBody(maxFormBytes)
		if err != nil {
			return err
		}
		c.values, err = url.ParseQuery(string(body))
		if err != nil {
			return batch.Errorf(batch.CodeMalformedBody, "the form cannot be read: %v", err)
		}
		if c.Caller != nil {
			reason := batch.Reasoned{Reason: c.text("reason")}
			if err := c.validate(&reason); err != nil {
				return err
			}
			c.SetReason(reason.Reason)
		}
		return handle(c)
	}
}

// validate returns what is wrong with the values read so far, and with the request that was made of them.
func (c *call) validate(request any) error {
	validate.Tags(request, &c.faults)
	return c.faults.Err()
}

// text returns a value without the spaces around it, as valid UTF-8.
func (c *call) text(name string) string {
	return strings.TrimSpace(strings.ToValidUTF8(c.values.Get(name), string(utf8.RuneError)))
}

func (c *call) flag(name string) bool { return c.text(name) == "true" }

// optionalNumber returns nil for a number that was left empty.
func (c *call) optionalNumber(name string) *int64 {
	text := c.text(name)
	if text == "" {
		return nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		c.faults.Addf("/"+name, "must be a whole number, not %s", batch.Quote(text))
	}
	return &n
}

// number returns a cursor or a version. It is 0 if there is none.
func (c *call) number(name string) int64 {
	n := c.optionalNumber(name)
	if n == nil {
		return 0
	}
	return max(0, *n)
}

func (c *call) priority() *int {
	n := c.optionalNumber("priority")
	if n == nil {
		return nil
	}
	return new(int(*n))
}

// guard returns the hidden fields that keep a form from acting twice, or on what has since changed.
func (c *call) guard() app.Guard {
	return app.Guard{Version: c.number("version"), Key: c.text("key")}
}

// pathID returns an id from the path. For anything but a number it returns 0, which nothing has.
func (c *call) pathID(parameter string) int64 {
	n, err := strconv.ParseUint(c.PathParam(parameter), 10, 63)
	if err != nil {
		return 0
	}
	return int64(n)
}

func (c *call) batchID() int64 { return c.pathID("id") }

func (c *call) jobID() int64 { return c.pathID("job_id") }
