//go:build e2e

package system

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/offloader/offloader/test/testbed"
)

// Every other test has the right token.
func TestWrongTokenSealsNothingUntilItIsRotated(t *testing.T) {
	s := parallelSite(t)
	tokenFile := filepath.Join(t.TempDir(), "token")
	testbed.Check(t, os.WriteFile(tokenFile, []byte("another"), 0o600))
	s.publish(0, 10)
	s.start(testbed.Settings{"readServiceTokenFile": tokenFile})
	ledgers := s.startOffload()
	s.awaitFailure(t, "unauthorized", "sidecarTokenFile")
	s.expectKept(ledgers)

	testbed.Check(t, os.WriteFile(tokenFile, []byte(token), 0o600))
	testbed.Check(t, s.Offload(s.topic))
	if strings.Contains(s.daemon.Log(), token) || strings.Contains(s.Log(), token) {
		t.Fatal("the token is in a log")
	}
}

// loopbackCertificate writes a self-signed certificate for 127.0.0.1, and its key.
func loopbackCertificate(t *testing.T) (certificateFile, keyFile string) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	testbed.Check(t, err)
	write := func(kind string, der []byte) string {
		file := filepath.Join(t.TempDir(), "tls.pem")
		testbed.Check(t, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return file
	}
	return write("CERTIFICATE", server.Certificate().Raw), write("PRIVATE KEY", key)
}

func TestPluginSealsAndReadsOverTLS(t *testing.T) {
	s := parallelSite(t)
	certificate, key := loopbackCertificate(t)
	// The broker's token goes to the relay alone, which this namespace does not use.
	s.settings = s.settings.With(testbed.Settings{
		"readServiceTlsCertificateFile": certificate, "readServiceTlsKeyFile": key, "readServiceTokenFile": "",
	})
	testbed.Check(t, s.SetOffloadPolicy(s.namespace, http.MethodPost, "offloadPolicies", map[string]any{
		"managedLedgerOffloadDriver": "delta", "managedLedgerOffloadBucket": "unused", "managedLedgerOffloadDeletionLagInMillis": 0,
		"managedLedgerExtraConfigurations": map[string]string{"sidecarUrl": "https://" + s.readAddress, "sidecarTrustCertsFile": certificate},
	}))
	s.expect(t, testbed.Consumer{Topic: s.topic}, s.offloadOrders(10))
	metrics, err := s.daemon.Metrics()
	if testbed.Check(t, err); metrics.Sum("offloader_read_service_requests_total", `route="read"`, `outcome="ok"`) == 0 {
		t.Fatal("the daemon served no read")
	}
}

func TestAwkwardTopicNamesReadBackFromInsideStoragePath(t *testing.T) {
	s := parallelSite(t)
	outside := s.stored()
	s.settings["storagePath"] = filepath.Join(outside, "a", "b", "storage")
	s.start(nil)
	topics := []string{s.namespace + "/..a b:c&e=%2F", s.namespace + "/_delta_log", s.namespace + "/заказы"}
	testbed.Check(t, s.CreateTopic(s.namespace+"/split", 2))
	for partition := range 2 {
		topics = append(topics, fmt.Sprintf("%s/split-partition-%d", s.namespace, partition))
	}
	for _, topic := range topics {
		s.produce(t, testbed.Producer{Topic: topic}, testbed.Message{Payload: []byte(topic)})
	}
	ledgers := map[string][]int64{}
	for _, topic := range topics {
		var err error
		ledgers[topic], err = s.StartOffload(topic)
		testbed.Check(t, err)
	}
	for _, topic := range topics {
		testbed.Check(t, s.AwaitDropped(topic, ledgers[topic]))
		if got := s.consume(t, testbed.Consumer{Topic: topic}, 1)[0].Payload; string(got) != topic {
			t.Errorf("%s has the message of %s", topic, got)
		}
	}
	for _, file := range files(t, outside, "") {
		if !strings.HasPrefix(file, s.stored(s.namespace)+"/") && !strings.HasPrefix(file, s.stored("_pulsar", s.namespace)+"/") {
			t.Errorf("%s is outside the namespace's folders", file)
		}
	}
}
