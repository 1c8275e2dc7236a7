package archive

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"os"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

const (
	// partBytes is the memory that an upload takes; it allows files up to 160 GiB.
	partBytes = 16 << 20
	// maxTries is low because the archiver and a replica both try again, and the status should say why.
	maxTries = 2
)

// bucket is a prefix in an S3 bucket.
type bucket struct {
	client       minio.Core
	name, prefix string
}

func openBucket(location *url.URL) (store, error) {
	options := location.Query()
	endpoint, err := url.Parse(cmp.Or(options.Get("endpoint"), os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com"))
	if err != nil || endpoint.Host == "" || endpoint.User != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return nil, errors.New("the S3 endpoint must be a URL such as https://s3.example.com")
	}
	providers := []credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}}
	for option := range options {
		if option == "auth" && options.Get(option) == "iam" {
			providers = []credentials.Provider{&credentials.IAM{}}
		} else if option != "endpoint" && option != "region" {
			return nil, errURL
		}
	}
	client, err := minio.NewCore(endpoint.Host, &minio.Options{
		Creds: credentials.NewChainCredentials(providers), Secure: endpoint.Scheme == "https",
		Region: cmp.Or(options.Get("region"), os.Getenv("AWS_REGION")), MaxRetries: maxTries,
	})
	if err != nil {
		return nil, err
	}
	return bucket{client: *client, name: location.Host, prefix: strings.TrimLeft(strings.Trim(location.Path, "/")+"/", "/")}, nil
}

func (b bucket) put(ctx context.Context, name string, size int64, content io.Reader) error {
	_, err := b.client.Client.PutObject(ctx, b.name, b.prefix+name, content, size, minio.PutObjectOptions{PartSize: partBytes, SendContentMd5: true})
	return err
}

func (b bucket) get(ctx context.Context, name string, offset int64) (io.ReadCloser, int64, error) {
	var options minio.GetObjectOptions
	if offset > 0 {
		if err := options.SetRange(offset, 0); err != nil {
			return nil, 0, err
		}
	}
	content, info, _, err := b.client.GetObject(ctx, b.name, b.prefix+name, options)
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		return nil, 0, fs.ErrNotExist
	}
	return content, offset + info.Size, err
}

func (b bucket) list(ctx context.Context) (map[string]int64, error) {
	sizes := map[string]int64{}
	for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: b.prefix}) {
		if object.Err != nil {
			return nil, object.Err
		}
		sizes[strings.TrimPrefix(object.Key, b.prefix)] = object.Size
	}
	// The listing ends without an error when the context does.
	return sizes, ctx.Err()
}
