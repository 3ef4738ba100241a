// Package admin is a client for the few routes of Pulsar's REST API that the offloader needs.
// The official pulsaradmin does not tell whether an entry's transaction was aborted.
package admin

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/apache/pulsar-client-go/pulsar/auth"

	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/internal/pulsar/access"
)

const (
	maxRedirects    = 20
	maxResponseSize = 256 << 20
	maxReasonLength = 500
	// maxConnections leaves room for the broker's other users when thousands of topics attach at once:
	// by default it serves 1,024 requests at a time. It is large so that a few stuck topics hold up no others.
	maxConnections = 256
)

// Options configure a Client. Only URL is required.
type Options struct {
	// URL is http:// or https://, then one or more host:port, with commas between.
	URL string
	// TLS applies to https. The default trusts the system's authorities.
	TLS *tls.Config
	// Auth supplies credentials. The caller initialises and closes it. It can serve
	// only one Client, whose transport it keeps.
	Auth auth.Provider
	// Timeout bounds each request, with its redirects. The default is 30 s.
	Timeout time.Duration
}

// Client implements pulsar.Admin.
type Client struct {
	roots     []string               // each host's URL
	preferred atomic.Int64           // the index of the root to try first
	brokerID  atomic.Pointer[string] // of the broker at our URL, once known
	transport *http.Transport
	http      *http.Client // follows redirects to the broker that owns a topic
	direct    *http.Client // follows none, for questions that only the broker at our URL may answer

	settings   cache[brokerSettings]
	version    cache[pulsar.Version]
	namespaces cache[level]
	limits     cache[limits]
}

var _ pulsar.Admin = (*Client)(nil)

// New checks the options. It connects only when first used.
func New(options Options) (*Client, error) {
	scheme, hosts, err := access.ParseServiceURL(options.URL, map[string]string{"http": "80", "https": "443"})
	if err != nil {
		return nil, fmt.Errorf("bad admin URL: %w: write http://host:8080 or https://host:8443", err)
	}
	provider := options.Auth
	if provider == nil {
		provider = auth.NewAuthDisabled()
	}
	c := &Client{transport: &http.Transport{
		TLSClientConfig:     access.ClientTLS(options.TLS, provider.GetTLSCertificate),
		MaxConnsPerHost:     maxConnections,
		MaxIdleConnsPerHost: 16,
		DisableCompression:  true,             // it costs both ends more than it saves on small answers
		IdleConnTimeout:     20 * time.Second, // less than the broker's own 30 s
	}}
	for _, host := range hosts {
		c.roots = append(c.roots, scheme+"://"+host)
	}
	c.http = &http.Client{Transport: c.transport, CheckRedirect: c.checkLocalRedirect, Timeout: cmp.Or(options.Timeout, 30*time.Second)}
	if provider.Name() != "" {
		if err := provider.WithTransport(c.transport); err != nil {
			return nil, fmt.Errorf("load the credentials for %s: %w", options.URL, err)
		}
		c.http.Transport = authenticator{provider}
	}
	c.direct = &http.Client{
		Transport: c.http.Transport, Timeout: c.http.Timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return c, nil
}

// Close drops the idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// authenticator adds credentials to every request, so also to one that is
// redirected to the topic's owner.
type authenticator struct{ provider auth.Provider }

func (a authenticator) RoundTrip(r *http.Request) (*http.Response, error) {
	// The providers would send an empty token rather than report a failure to get one.
	// They also alter the request that they are given, so they get a copy.
	if _, err := access.Credentials(r.Context(), a.provider); err != nil {
		return nil, fmt.Errorf("load the credentials: %w", err)
	}
	return a.provider.RoundTrip(r.Clone(r.Context()))
}

func checkRedirect(next *http.Request, via []*http.Request) error {
	if via[0].URL.Scheme == "https" && next.URL.Scheme != "https" {
		return errors.New("redirected from TLS to plain HTTP")
	}
	if len(via) > maxRedirects {
		return fmt.Errorf("redirected %d times", maxRedirects)
	}
	return nil
}

// response is a successful answer.
type response struct {
	url    string
	header http.Header
	body   []byte
}

// get decodes a JSON answer into v. An empty answer leaves v as it is.
func (c *Client) get(ctx context.Context, path string, v any) error {
	return c.getWith(ctx, c.http, path, v)
}

func (c *Client) getWith(ctx context.Context, client *http.Client, path string, v any) error {
	r, err := c.doWith(ctx, client, http.MethodGet, path, nil)
	if err != nil || len(r.body) == 0 {
		return err
	}
	if err := json.Unmarshal(r.body, v); err != nil {
		return fmt.Errorf("GET %s: %w: %s", r.url, err, checkURL)
	}
	return nil
}

// do sends a request to each host in turn, until one answers. A path without a leading
// slash is under /admin/v2.
func (c *Client) do(ctx context.Context, method, path string, body []byte) (response, error) {
	return c.doWith(ctx, c.http, method, path, body)
}

func (c *Client) doWith(ctx context.Context, client *http.Client, method, path string, body []byte) (r response, err error) {
	if !strings.HasPrefix(path, "/") {
		path = "/admin/v2/" + path
	}
	first := int(c.preferred.Load())
	for i := range c.roots {
		root := (first + i) % len(c.roots)
		r, err = exchange(ctx, client, method, c.roots[root]+path, body)
		if _, answered := errors.AsType[*refusal](err); err == nil || answered {
			break
		}
		c.preferred.Store(int64(root + 1))
		if ctx.Err() != nil {
			break
		}
	}
	return r, err
}

func exchange(ctx context.Context, client *http.Client, method, target string, body []byte) (response, error) {
	request, err := http.NewRequestWithContext(ctx, method, target, bytes.NewReader(body))
	if err != nil {
		return response{}, err
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	answer, err := client.Do(request)
	if errors.Is(err, pulsar.ErrOtherCluster) {
		return response{}, errors.Unwrap(err)
	}
	if err != nil {
		return response{}, fmt.Errorf("%w: check the admin URL, the TLS settings and that the broker is up", err)
	}
	defer func() { _ = answer.Body.Close() }()
	data, err := io.ReadAll(io.LimitReader(answer.Body, maxResponseSize+1))
	if err != nil {
		return response{}, fmt.Errorf("%s %s: %w: check the broker and the network", method, target, err)
	}
	if len(data) > maxResponseSize {
		return response{}, fmt.Errorf("%s %s: the answer is over %d MiB: %s", method, target, maxResponseSize>>20, checkURL)
	}
	if answer.StatusCode/100 != 2 {
		return response{}, fmt.Errorf("%s %s: %w", method, target, newRefusal(answer.StatusCode, data))
	}
	return response{target, answer.Header, data}, nil
}

// topicPath returns the route of a topic or partition. The broker form-decodes the local name.
func topicPath(t pulsar.Topic, localName string) string {
	return "persistent/" + namespacePath(t.Tenant, t.Namespace) + "/" + url.QueryEscape(localName)
}

func partitionPath(p pulsar.Partition) string { return topicPath(p.Topic, p.LocalName()) }

func namespacePath(tenant, namespace string) string {
	return url.PathEscape(tenant) + "/" + url.PathEscape(namespace)
}
