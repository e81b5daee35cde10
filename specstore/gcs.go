package specstore

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"iter"
	"math"
	"net/http"
	"net/url"
	"strings"
	"time"

	"cloud.google.com/go/storage"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/iterator"
	"google.golang.org/api/option"
)

const (
	keysPerPage = 1000

	// pingTimeout is short, because whoever asks about readiness asks again.
	pingTimeout = 5 * time.Second
)

// gcsStore keeps objects under a prefix in a Google Cloud Storage bucket. It
// needs only the permissions storage.objects.{create,get,list,delete}.
type gcsStore struct {
	client *storage.Client
	bucket *storage.BucketHandle
	prefix string // empty, or ending in "/"
	retry  retryPolicy
}

func openGCS(ctx context.Context, bucketAndPrefix, emulatorHost string) (Store, error) {
	bucket, prefix, _ := strings.Cut(bucketAndPrefix, "/")
	prefix = strings.TrimSuffix(prefix, "/")
	if !validKey(bucket) || (prefix != "" && !validKey(prefix)) {
		return nil, fmt.Errorf("invalid store location %q: want gs://bucket/prefix", "gs://"+bucketAndPrefix)
	}
	if prefix != "" {
		prefix += "/"
	}

	// Client metrics would ask the metadata server where we run. Reads default
	// to the XML API, which emulators serve only under one host name.
	options := []option.ClientOption{storage.WithDisabledClientMetrics(), storage.WithJSONReads()}
	if emulatorHost != "" {
		toEmulator, err := emulatorOptions(emulatorHost)
		if err != nil {
			return nil, err
		}
		options = append(options, toEmulator...)
	}
	// Credentials may keep the context, to refresh their tokens with.
	client, err := storage.NewClient(context.WithoutCancel(ctx), options...)
	if err != nil {
		return nil, fmt.Errorf("connecting to Google Cloud Storage: %w", err)
	}
	client.SetRetry(storage.WithPolicy(storage.RetryNever)) // see retryPolicy
	return &gcsStore{client: client, bucket: client.Bucket(bucket), prefix: prefix, retry: defaultRetryPolicy}, nil
}

func emulatorOptions(host string) ([]option.ClientOption, error) {
	address := host
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	endpoint, err := url.Parse(address)
	if err != nil || endpoint.Host == "" {
		return nil, fmt.Errorf("invalid storage emulator address %q: want host:port", host)
	}
	endpoint.Path = "/storage/v1/"
	// The limits match those of the transport that the library builds for GCS.
	transport := &http.Transport{MaxIdleConnsPerHost: 100, IdleConnTimeout: 90 * time.Second}
	return []option.ClientOption{
		option.WithoutAuthentication(),
		option.WithEndpoint(endpoint.String()),
		option.WithHTTPClient(&http.Client{Transport: transport}),
	}, nil
}

func (s *gcsStore) object(key string) *storage.ObjectHandle {
	return s.bucket.Object(s.prefix + key)
}

func (s *gcsStore) Put(ctx context.Context, key string, data []byte) error {
	if err := checkKey(key); err != nil {
		return err
	}
	object, checksum := s.object(key), crc32.Checksum(data, castagnoli)
	err := s.retry.forSize(int64(len(data))).run(ctx, func(ctx context.Context) error {
		err := upload(ctx, object, data, checksum)
		if !hasStatus(err, http.StatusPreconditionFailed) {
			return err
		}
		// An earlier attempt may have succeeded and lost its reply.
		existing, err := object.Attrs(ctx)
		if err == nil && (existing.Size != int64(len(data)) || existing.CRC32C != checksum) {
			return fs.ErrExist
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("writing object %s: %w", key, err)
	}
	return nil
}

func upload(ctx context.Context, object *storage.ObjectHandle, data []byte, checksum uint32) error {
	w := object.If(storage.Conditions{DoesNotExist: true}).NewWriter(ctx)
	// Any other size allocates a buffer of at least 256 KiB, only so that the
	// library can retry. We hold the data and retry ourselves.
	w.ChunkSize = 0
	w.ContentType = "application/octet-stream"
	w.CRC32C, w.SendCRC32C = checksum, true
	_, writeErr := w.Write(data)
	if err := w.Close(); err != nil {
		return err // the service's answer; writeErr may be only a closed pipe
	}
	return writeErr
}

func (s *gcsStore) ReadRange(ctx context.Context, key string, offset, length int64) ([]byte, error) {
	if err := checkRange(key, offset, length); err != nil {
		return nil, err
	}
	length = min(length, math.MaxInt64-offset)
	var data []byte
	err := s.retry.forSize(length).run(ctx, func(ctx context.Context) (err error) {
		data, err = download(ctx, s.object(key), offset, length)
		return err
	})
	if errors.Is(err, storage.ErrObjectNotExist) {
		// A missing bucket is a 404 too, but says nothing about the object.
		err = s.Ping(ctx)
		if err == nil {
			err = ErrNotFound
		}
	}
	if err != nil {
		return nil, fmt.Errorf("reading object %s: %w", key, err)
	}
	return data, nil
}

func download(ctx context.Context, object *storage.ObjectHandle, offset, length int64) ([]byte, error) {
	if length == 0 { // HTTP has no empty range
		_, err := object.Attrs(ctx)
		return nil, err
	}
	r, err := object.NewRangeReader(ctx, offset, length)
	if hasStatus(err, http.StatusRequestedRangeNotSatisfiable) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer r.Close()
	if r.Remain() < 0 { // a proxy dropped Content-Length
		return io.ReadAll(io.LimitReader(r, length))
	}
	data := make([]byte, min(length, r.Remain()))
	_, err = io.ReadFull(r, data)
	return data, err
}

func (s *gcsStore) Delete(ctx context.Context, key string) error {
	if err := checkKey(key); err != nil {
		return err
	}
	// Keys are never reused, so a repeat cannot take a newer object.
	err := s.retry.run(ctx, s.object(key).Delete)
	if err != nil && !errors.Is(err, storage.ErrObjectNotExist) {
		return fmt.Errorf("deleting object %s: %w", key, err)
	}
	return nil
}

func (s *gcsStore) List(ctx context.Context, prefix string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		if err := checkPrefix(prefix); err != nil {
			yield("", fmt.Errorf("listing objects: %w", err))
			return
		}
		for token := ""; ; {
			page, next, err := s.listPage(ctx, prefix, token)
			if err != nil {
				yield("", fmt.Errorf("listing objects: %w", err))
				return
			}
			for _, object := range page {
				// Some tools mark a folder with an empty object; that is not a key.
				if !strings.HasSuffix(object.Name, "/") && !yield(strings.TrimPrefix(object.Name, s.prefix), nil) {
					return
				}
			}
			token = next
			if token == "" {
				return
			}
		}
	}
}

// listPage starts a new iterator for each page, so that the time limit is on a
// page and not on what the caller does between pages.
func (s *gcsStore) listPage(ctx context.Context, prefix, token string) (page []*storage.ObjectAttrs, next string, err error) {
	query := &storage.Query{Prefix: s.prefix + prefix, Projection: storage.ProjectionNoACL}
	if err := query.SetAttrSelection([]string{"Name"}); err != nil {
		return nil, "", err
	}
	err = s.retry.run(ctx, func(ctx context.Context) (err error) {
		page = nil
		next, err = iterator.NewPager(s.bucket.Objects(ctx, query), keysPerPage, token).NextPage(&page)
		return err
	})
	return page, next, err
}

// Ping lists a prefix that holds nothing. Reading the bucket's metadata would
// need a bucket-level permission, and reading an object gives the same 404
// whether or not the bucket is there.
func (s *gcsStore) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	if _, _, err := s.listPage(ctx, ".ping/", ""); err != nil {
		return fmt.Errorf("bucket %s is unavailable: %w", s.bucket.BucketName(), err)
	}
	return nil
}

func (s *gcsStore) Close() error { return s.client.Close() }

func hasStatus(err error, status int) bool {
	apiErr, ok := errors.AsType[*googleapi.Error](err)
	return ok && apiErr.Code == status
}
