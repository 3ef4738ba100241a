//go:build e2e

package security

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/offloader/offloader/test/testbed"
)

const role, tokenKey = "offloader", "a key of thirty-two bytes or more, for tests"

// token signs a JSON web token.
func token(key string, life time.Duration) string {
	encode := base64.RawURLEncoding.EncodeToString
	claims := fmt.Sprintf(`{"sub":%q,"exp":%d}`, role, time.Now().Add(life).Unix())
	signed := encode([]byte(`{"alg":"HS256"}`)) + "." + encode([]byte(claims))
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(signed))
	return signed + "." + encode(mac.Sum(nil))
}

// identity is a certificate and its key, also as PEM files.
type identity struct {
	certificate              *x509.Certificate
	key                      *ecdsa.PrivateKey
	certificateFile, keyFile string
}

// newIdentity makes an authority if there is no issuer.
func newIdentity(t *testing.T, name string, issuer *identity) *identity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testbed.Check(t, err)
	id := &identity{key: key, certificate: &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour), BasicConstraintsValid: true, IsCA: issuer == nil,
	}}
	if issuer == nil {
		issuer = id
	}
	signed, err := x509.CreateCertificate(rand.Reader, id.certificate, issuer.certificate, &key.PublicKey, issuer.key)
	testbed.Check(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	testbed.Check(t, err)
	id.certificateFile = newFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})))
	id.keyFile = newFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))
	return id
}

func (id *identity) authParams() string {
	return "tlsCertFile:" + id.certificateFile + ",tlsKeyFile:" + id.keyFile
}

func newFile(t *testing.T, content string) string {
	name := filepath.Join(t.TempDir(), "file")
	testbed.Check(t, os.WriteFile(name, []byte(content), 0o600))
	return name
}

const clientSecret = "the-client-secret"

// newIssuer serves OAuth2's client credentials flow, and counts the tokens that it gives.
func newIssuer(t *testing.T, life time.Duration) (authParams func(secret string) string, issued *atomic.Int64) {
	issued = new(atomic.Int64)
	routes := http.NewServeMux()
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	routes.HandleFunc("/.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"token_endpoint":"%s/token"}`, server.URL)
	})
	routes.HandleFunc("POST /token", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.FormValue("client_secret") != clientSecret || r.FormValue("audience") != "pulsar" {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprint(w, `{"error":"invalid_client"}`)
			return
		}
		issued.Add(1)
		fmt.Fprintf(w, `{"access_token":%q,"token_type":"Bearer","expires_in":%d}`, token(tokenKey, life), life/time.Second)
	})
	return func(secret string) string {
		key := newFile(t, fmt.Sprintf(`{"type":"client_credentials","client_id":"sidecar","client_secret":%q}`, secret))
		params, _ := json.Marshal(map[string]string{"issuerUrl": server.URL, "audience": "pulsar", "privateKey": "file://" + key})
		return string(params)
	}, issued
}
