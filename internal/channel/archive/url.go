package archive

import (
	"errors"
	"net/url"
	"path/filepath"
)

var errURL = errors.New("want file:///DIR, or s3://BUCKET/PREFIX with optional ?endpoint=URL&region=NAME&auth=iam")

// CheckURL tells whether text names an archive. Its error does not repeat the text, which may hold a secret.
func CheckURL(text string) error {
	_, err := openStore(text, false)
	return err
}

// openStore makes no request. used tells that the cluster has archived there before.
func openStore(text string, used bool) (store, error) {
	parsed, err := url.Parse(text)
	switch {
	case err != nil:
		return nil, errURL
	case parsed.User != nil:
		return nil, errors.New("the URL is stored and shown, so it takes no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	case parsed.Scheme == "file" && parsed.Host == "" && parsed.RawQuery == "" && filepath.IsAbs(parsed.Path):
		return directory{path: filepath.Clean(parsed.Path), used: used}, nil
	case parsed.Scheme == "s3" && parsed.Host != "":
		return openBucket(parsed)
	default:
		return nil, errURL
	}
}
