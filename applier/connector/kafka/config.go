package kafka

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"binraft/applier/connector/message"
	"binraft/applier/endpoint"
)

const (
	// defaultMessageBytes is within a broker's default message.max.bytes.
	defaultMessageBytes = 1_000_000
	// recordOverhead covers a batch's header, the topic, and a record's lengths and header names.
	recordOverhead = 512
	// brokerDefault leaves a new topic's partitions or replicas to the broker.
	brokerDefault = -1
)

// config is what a kafka:// URL says.
type config struct {
	topic message.Template
	// ddlTopic, if set, takes all DDL but truncates. fallbackTopic takes the messages that have no table.
	ddlTopic, fallbackTopic string
	// bareKeys means that a record's key does not name its table.
	bareKeys     bool
	partitions   int32
	messageBytes int32
}

func configOf(settings endpoint.WriterSettings) (c config, err error) {
	u := settings.URL
	if c.topic, err = message.ParseNameTemplate(cmp.Or(u.Database(), settings.Job+".{schema}.{table}")); err != nil {
		return c, err
	}
	c.ddlTopic = u.Query.Get("ddl_topic")
	c.fallbackTopic = cmp.Or(c.ddlTopic, settings.Job)
	c.bareKeys = settings.Options.Format == message.Debezium
	// Stock consumers expect only rows in a table's topic. Those of Canal and Maxwell that act on a truncate know all their messages.
	if c.ddlTopic == "" && (c.bareKeys || settings.Options.Truncate != endpoint.TruncateMessage) {
		if c.ddlTopic = settings.Job; c.ddlTopic == u.Database() {
			c.ddlTopic += ".ddl"
		}
	}
	if c.partitions, err = number(u, "partitions", brokerDefault, 1, 10_000); err != nil {
		return c, err
	}
	c.messageBytes, err = number(u, "max_message_bytes", defaultMessageBytes, 2*recordOverhead, 64<<20)
	return c, err
}

// clientOptions are those of every client of a URL.
func clientOptions(u endpoint.URL) ([]kgo.Opt, error) {
	known := []string{"tls", "tls_ca", "tls_cert", "tls_key", "sasl", "partitions", "ddl_topic", "max_message_bytes", "transaction_timeout"}
	for name := range u.Query {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("the option %q is unknown: use %s", name, strings.Join(known, ", "))
		}
	}
	// The client is idempotent unless told otherwise, which keeps order through its own retries.
	options := []kgo.Opt{
		kgo.SeedBrokers(u.Hosts...), kgo.ClientID("binraft"), kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(metadataPause), kgo.DisableClientMetrics(), kgo.ProducerLinger(linger),
	}
	secure, err := tlsOf(u)
	if err != nil {
		return nil, err
	} else if secure != nil {
		options = append(options, kgo.DialTLSConfig(secure))
	}
	if u.User != "" || u.Query.Has("sasl") {
		mechanism, err := saslOf(u)
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.SASL(mechanism))
	}
	return options, nil
}

func number(u endpoint.URL, name string, usual, least, most int32) (int32, error) {
	if !u.Query.Has(name) {
		return usual, nil
	}
	n, err := strconv.ParseInt(u.Query.Get(name), 10, 32)
	if err != nil || int32(n) < least || int32(n) > most {
		return 0, fmt.Errorf("%s must be a number from %d to %d", name, least, most)
	}
	return int32(n), nil
}

// tlsOf returns nil for a connection without TLS.
func tlsOf(u endpoint.URL) (*tls.Config, error) {
	ca, cert, key := u.Query.Get("tls_ca"), u.Query.Get("tls_cert"), u.Query.Get("tls_key")
	hasFiles := ca+cert+key != ""
	switch mode := u.Query.Get("tls"); {
	case !hasFiles && (mode == "" || mode == "false"):
		return nil, nil
	case mode != "" && mode != "true":
		return nil, errors.New("tls must be true, or false without tls_ca, tls_cert and tls_key")
	}
	secure := &tls.Config{MinVersion: tls.VersionTLS12}
	if ca != "" {
		pem, err := os.ReadFile(ca)
		if err != nil {
			return nil, fmt.Errorf("tls_ca: %w", err)
		}
		if secure.RootCAs = x509.NewCertPool(); !secure.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("tls_ca: %s holds no PEM certificate", ca)
		}
	}
	if cert+key != "" {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("tls_cert and tls_key: %w", err)
		}
		secure.Certificates = []tls.Certificate{pair}
	}
	return secure, nil
}

func saslOf(u endpoint.URL) (sasl.Mechanism, error) {
	if u.User == "" {
		return nil, errors.New("sasl needs a login: write kafka://USER:PASSWORD@HOST")
	}
	switch u.Query.Get("sasl") {
	case "", "plain":
		return plain.Auth{User: u.User, Pass: u.Password}.AsMechanism(), nil
	case "scram-sha-256":
		return scram.Auth{User: u.User, Pass: u.Password}.AsSha256Mechanism(), nil
	case "scram-sha-512":
		return scram.Auth{User: u.User, Pass: u.Password}.AsSha512Mechanism(), nil
	}
	return nil, errors.New("sasl must be plain, scram-sha-256 or scram-sha-512")
}
