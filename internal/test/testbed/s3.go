package testbed

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/stretchr/testify/require"
)

// The only account and bucket of an S3 server.
const (
	S3Key    = "binraft-test"
	S3Secret = "s3-Secret-1"
	S3Bucket = "binlogs"
)

// S3 is a real S3 server, SeaweedFS, behind a proxy.
type S3 struct {
	*Proxy
	client *minio.Client
}

// StartS3 starts a server with an empty bucket.
func StartS3(t testing.TB) *S3 {
	t.Helper()

	dir, addr := t.TempDir(), FreeAddr(t)
	accounts := fmt.Sprintf(`{"identities": [{"name": "test", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin", "Read", "Write", "List"]}]}`, S3Key, S3Secret)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "s3.json"), []byte(accounts), 0o600))
	_, s3Port := SplitAddr(t, addr)
	args := []string{
		"server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=32",
		"-s3", "-s3.config=s3.json", "-s3.ip.bind=127.0.0.1", "-s3.port=" + s3Port, "-s3.port.iceberg=0", "-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock",
	}
	for flag := range strings.FieldsSeq("master.port master.port.grpc volume.port volume.port.grpc filer.port filer.port.grpc s3.port.grpc") {
		_, port := SplitAddr(t, FreeAddr(t))
		args = append(args, "-"+flag+"="+port)
	}
	server := exec.Command(install(t, "seaweedfs"), args...)
	server.Dir = dir
	StartProcess(t, server)

	client, err := minio.New(addr, &minio.Options{Creds: credentials.NewStaticV4(S3Key, S3Secret, ""), Region: "us-east-1", MaxRetries: 1})
	require.NoError(t, err)
	Eventually(t, "the S3 server to make a bucket", func() error { return client.MakeBucket(t.Context(), S3Bucket, minio.MakeBucketOptions{}) })
	return &S3{Proxy: StartProxy(t, addr), client: client}
}

// URL is the value of --archive for a prefix of the bucket.
func (s *S3) URL(prefix string) string {
	return fmt.Sprintf("s3://%s/%s?endpoint=http://%s&region=us-east-1", S3Bucket, prefix, s.Addr)
}

// Env is what a member needs in its environment to log in.
func (s *S3) Env() []string {
	return []string{"AWS_ACCESS_KEY_ID=" + S3Key, "AWS_SECRET_ACCESS_KEY=" + S3Secret}
}

// Object returns the bytes of an object.
func (s *S3) Object(t testing.TB, key string) []byte {
	t.Helper()
	object, err := s.client.GetObject(t.Context(), S3Bucket, key, minio.GetObjectOptions{})
	require.NoError(t, err)
	defer object.Close()
	content, err := io.ReadAll(object)
	require.NoError(t, err)
	return content
}
