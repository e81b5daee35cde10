package image

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/google/go-containerregistry/pkg/name"

	"example.com/sheaf/batch/rules/address"
)

// record says what a name, with a tag or a digest, stood for when its registry was last asked.
// A name may have two, one public and one not, so that a pull with a login takes nothing from others.
type record struct {
	// Digest is the registry's digest for the name, which may be that of an index.
	Digest string `json:"digest"`
	// Manifest is the digest, in hex, of the manifest for this platform. It names the unpacked image.
	Manifest string    `json:"manifest"`
	Checked  time.Time `json:"checked"`
	origin
}

// origin is how an image was obtained, which decides who may have it.
type origin struct {
	// Public means that the name's own repository gave out every byte without a login, and that
	// Addresses has every address that took part.
	Public    bool         `json:"public"`
	Addresses []netip.Addr `json:"addresses"`
}

// permits reports whether a request could have obtained the image in the same way itself.
func (o origin) permits(admin bool, rules address.Rules) bool {
	refused := func(addr netip.Addr) bool { return !rules.Allows(addr) }
	return admin || o.Public && !slices.ContainsFunc(o.Addresses, refused)
}

// and is the origin of what rests on both o and other.
func (o origin) and(other origin) origin {
	addresses := slices.Concat(o.Addresses, other.Addresses)
	slices.SortFunc(addresses, netip.Addr.Compare)
	return origin{Public: o.Public && other.Public, Addresses: slices.Compact(addresses)}
}

// cached is a record together with a lease on its image.
type cached struct {
	record
	*lease
}

// lookUp returns the newest record of ref that the request may use and whose image is cached, or nil.
func (c *Cache) lookUp(ref name.Reference, admin bool) *cached {
	records := c.store.records(ref)
	slices.SortFunc(records, func(a, b record) int { return b.Checked.Compare(a.Checked) })
	for _, r := range records {
		if !r.permits(admin, c.rules) {
			continue
		}
		lease, err := c.store.lease(r.Manifest)
		if err == nil {
			return &cached{r, lease}
		}
	}
	return nil
}

// fileName turns any text into the name of a file.
func fileName(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

func (s *store) recordPath(ref name.Reference, public bool) string {
	if public {
		return s.path(recordsDir, fileName(ref.Name())+".public")
	}
	return s.path(recordsDir, fileName(ref.Name())+".admin")
}

// records returns the records of ref, the public one first. One that is damaged counts as missing.
func (s *store) records(ref name.Reference) []record {
	var records []record
	for _, public := range []bool{true, false} {
		var r record
		err := readJSON(s.recordPath(ref, public), &r)
		if err == nil {
			records = append(records, r)
		}
	}
	return records
}

func (s *store) saveRecord(ref name.Reference, r record) error {
	return s.locked(func() error {
		// Records are read without the lock, so each appears whole.
		draft := s.path("record.new")
		err := writeJSON(draft, r)
		if err != nil {
			return err
		}
		return os.Rename(draft, s.recordPath(ref, r.Public))
	})
}

func (s *store) removeRecord(ref name.Reference, public bool) {
	err := os.Remove(s.recordPath(ref, public))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.log.Warn("cannot remove a record from the image cache", "error", err)
	}
}

// removeUnusedRecords removes the records whose image is gone. The caller holds the store's lock.
func (s *store) removeUnusedRecords() error {
	entries, err := os.ReadDir(s.path(recordsDir))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		path := s.path(recordsDir, entry.Name())
		var r record
		err := readJSON(path, &r)
		if err == nil {
			_, err = os.Stat(s.path(imagesDir, r.Manifest))
		}
		if err != nil {
			os.Remove(path)
		}
	}
	return nil
}

func readJSON(path string, value any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, value)
}

func writeJSON(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}
