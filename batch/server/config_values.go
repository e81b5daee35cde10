package server

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"example.com/sheaf/batch"
)

// size, count and duration are positive, and are written as they are in a job.
type (
	size     int64
	count    int64
	duration time.Duration
)

// gpus is a count that may be 0. As a plain integer, yaml.v3 would read 0.5 as 0.
type gpus int64

// maxGPUs bounds the GPUs of one machine.
const maxGPUs = 1024

func (s *size) UnmarshalYAML(node *yaml.Node) error {
	n, err := batch.Quantity(node.Value).Bytes()
	*s = size(n)
	if err == nil && n == 0 {
		err = errors.New("a size must be more than 0")
	}
	return atLine(node, err)
}

func (c *count) UnmarshalYAML(node *yaml.Node) error {
	n, err := readWhole(node, 1, batch.MaxJobID-1)
	*c = count(n)
	return err
}

func (g *gpus) UnmarshalYAML(node *yaml.Node) error {
	n, err := readWhole(node, 0, maxGPUs)
	*g = gpus(n)
	return err
}

// readWhole reads the text itself, so that quotes make no difference and 010 is not octal.
func readWhole(node *yaml.Node, least, most int64) (int64, error) {
	n, err := strconv.ParseFloat(strings.ReplaceAll(node.Value, "_", ""), 64)
	if err != nil || n < float64(least) || n > float64(most) || n != math.Trunc(n) {
		return 0, atLine(node, fmt.Errorf("%s is not a whole number from %d to %d", batch.Quote(node.Value), least, most))
	}
	return int64(n), nil
}

func (d *duration) UnmarshalYAML(node *yaml.Node) error {
	length, err := batch.Duration(node.Value).Parse()
	*d = duration(length)
	return atLine(node, err)
}

// atLine makes an error that yaml.v3 collects with the others, so that one run reports every bad value.
func atLine(node *yaml.Node, err error) error {
	if err == nil {
		return nil
	}
	return &yaml.TypeError{Errors: []string{fmt.Sprintf("line %d: %v", node.Line, err)}}
}

// price is a number that is not negative.
type price float64

func (p *price) UnmarshalYAML(node *yaml.Node) error {
	n, err := strconv.ParseFloat(node.Value, 64)
	if err != nil || !(n >= 0 && n <= 1e12) {
		return atLine(node, fmt.Errorf("%s is not a price; write a plain number such as 0.04", batch.Quote(node.Value)))
	}
	*p = price(n)
	return nil
}

// network is an address, or a range of them in CIDR notation.
type network netip.Prefix

func (n *network) UnmarshalYAML(node *yaml.Node) error {
	prefix, err := netip.ParsePrefix(node.Value)
	if addr, addrErr := netip.ParseAddr(node.Value); addrErr == nil {
		prefix, err = addr.Prefix(addr.BitLen())
	}
	if err != nil {
		return atLine(node, fmt.Errorf("%s is not an address or a range such as 10.0.0.0/8", batch.Quote(node.Value)))
	}
	*n = network(prefix)
	return nil
}

// workerCount, millicores and plainNumber may be 0.
type (
	workerCount int64
	millicores  int64
	plainNumber float64
)

func (w *workerCount) UnmarshalYAML(node *yaml.Node) error {
	n, err := readWhole(node, 0, 1_000_000)
	*w = workerCount(n)
	return err
}

func (m *millicores) UnmarshalYAML(node *yaml.Node) error {
	// A Quantity refuses 0 cores, so that is read here.
	number, err := strconv.ParseFloat(strings.TrimSuffix(node.Value, "m"), 64)
	if err == nil && number == 0 {
		return nil
	}
	n, err := batch.Quantity(node.Value).Millicores()
	*m = millicores(n)
	return atLine(node, err)
}

func (p *plainNumber) UnmarshalYAML(node *yaml.Node) error {
	n, err := strconv.ParseFloat(node.Value, 64)
	if err != nil || !(n >= 0 && n <= 1e9) {
		return atLine(node, fmt.Errorf("%s is not a plain number from 0 to 1000000000, such as 0.5",
			batch.Quote(node.Value)))
	}
	*p = plainNumber(n)
	return nil
}
