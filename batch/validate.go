package batch

import (
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"regexp"
	"strings"
	"sync"

	"github.com/go-playground/validator/v10"
)

var (
	accountPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@+-]{0,99}$`)
	dnsNamePattern = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$`)
)

// textRules are the validator tags of our own.
var textRules = map[string]struct {
	holds  func(string) bool
	detail string
}{
	"account": {accountPattern.MatchString,
		"must be 1 to 100 letters, digits and . _ @ + -, starting with a letter or digit"},
	"dns_name": {dnsNamePattern.MatchString,
		"must be 1 to 253 lower-case letters, digits, '-' and '.', starting and ending with a letter or digit"},
	"optional_dns_name": {func(s string) bool { return s == "" || dnsNamePattern.MatchString(s) },
		"must be empty, or up to 253 lower-case letters, digits, '-' and '.'"},
	"image": {func(s string) bool { return !strings.ContainsFunc(s, func(r rune) bool { return r <= ' ' || r > '~' }) },
		`must be an image name such as "ubuntu:24.04", in ASCII and without spaces`},
	"no_lone_m": {func(s string) bool { _, unit, _ := splitAmount(s); return unit != "m" },
		`is ambiguous, since "m" could mean minutes or months; write months as days, such as "90d", and minutes as in "0h3m"`},
	"optional_duration": {isOptionalPeriod, `must be empty, or a length of time with its unit, such as "30d" or "12h"`},
	"web_url":           {isWebURL, "must be an http:// or https:// URL"},
}

// isOptionalPeriod wants a unit, since a retention of 30 that meant seconds would delete everything.
func isOptionalPeriod(text string) bool {
	_, err := Duration(text).Parse()
	_, unit, isAmount := splitAmount(text)
	return text == "" || err == nil && (!isAmount || unit != "")
}

func isWebURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != ""
}

var fieldValidator = sync.OnceValue(func() *validator.Validate {
	v := validator.New()
	v.RegisterTagNameFunc(func(field reflect.StructField) string {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		return name
	})
	for tag, rule := range textRules {
		if err := v.RegisterValidation(tag, func(f validator.FieldLevel) bool { return rule.holds(f.Field().String()) }); err != nil {
			panic(err)
		}
	}
	return v
})

var namespaceToPointer = strings.NewReplacer(".", "/", "[", "/", "]", "")

// CheckFields adds a fault for each `validate` tag that the struct behind body breaks.
func CheckFields(body any, faults *Faults) {
	broken, _ := errors.AsType[validator.ValidationErrors](fieldValidator().Struct(body))
	for _, e := range broken {
		_, path, _ := strings.Cut(e.Namespace(), ".")
		faults.Addf("/"+namespaceToPointer.Replace(path), "%s", describeBrokenTag(e))
	}
}

func describeBrokenTag(e validator.FieldError) string {
	if rule, ok := textRules[e.Tag()]; ok {
		return rule.detail
	}
	switch {
	case e.Tag() == "required":
		return "is required"
	case e.Tag() == "max" && e.Kind() == reflect.String:
		return fmt.Sprintf("must be at most %s characters long", e.Param())
	case e.Tag() == "max" && e.Kind() == reflect.Slice:
		return fmt.Sprintf("must have at most %s entries", e.Param())
	case e.Tag() == "oneof":
		return "must be one of " + strings.ReplaceAll(e.Param(), " ", ", ")
	case e.Tag() == "max":
		return fmt.Sprintf("must be at most %s, not %v", e.Param(), e.Value())
	case e.Tag() == "min":
		return fmt.Sprintf("must be at least %s, not %v", e.Param(), e.Value())
	}
	return "must be " + e.Tag()
}

// CheckResourceName returns an error unless name can name a secret or a service account.
func CheckResourceName(name string) error {
	if rule := textRules["dns_name"]; !rule.holds(name) {
		return Errorf(CodeInvalid, "the name %s %s", Quote(name), rule.detail)
	}
	return nil
}
