package testbed

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// Admin calls the broker's REST API. A path without a leading slash is under
// /admin/v2. The body is sent as it is if it is a []byte, and as JSON if it is
// anything else but nil. An answer outside 2xx is a *StatusError.
func (b *Broker) Admin(method, path string, body any) ([]byte, error) {
	content, raw := body.([]byte)
	if !raw && body != nil {
		var err error
		if content, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	if !strings.HasPrefix(path, "/") {
		path = "/admin/v2/" + path
	}
	return send(method, b.WebURL+path, b.options.Token, bytes.NewReader(content))
}

// TopicPath returns the Admin path of a topic, which is named
// "tenant/namespace/topic" with or without "persistent://".
func TopicPath(topic string) string {
	parts := strings.SplitN(strings.TrimPrefix(topic, "persistent://"), "/", 3)
	for i, part := range parts {
		parts[i] = url.PathEscape(part)
	}
	return "persistent/" + strings.Join(parts, "/")
}

// NewNamespace creates a namespace and returns its name, such as "public/ns1".
func (b *Broker) NewNamespace() (string, error) {
	namespace := fmt.Sprintf("public/ns%d", b.namespaces.Add(1))
	return namespace, b.CreateNamespace(namespace)
}

// CreateNamespace creates a namespace, named as in "public/shop".
func (b *Broker) CreateNamespace(namespace string) error {
	_, err := b.Admin(http.MethodPut, "namespaces/"+namespace, map[string]any{"replication_clusters": []string{Cluster}})
	return err
}

// CreateTopic creates a topic, unpartitioned if partitions is 0.
func (b *Broker) CreateTopic(topic string, partitions int) (err error) {
	if partitions == 0 {
		_, err = b.Admin(http.MethodPut, TopicPath(topic), nil)
	} else {
		_, err = b.Admin(http.MethodPut, TopicPath(topic)+"/partitions", partitions)
	}
	return err
}

// Unload closes a topic, which disconnects its clients and ends its ledger.
func (b *Broker) Unload(topic string) error {
	_, err := b.Admin(http.MethodPut, TopicPath(topic)+"/unload", nil)
	return err
}

// InternalStats describes what a broker stores of a topic partition. Positions
// read "ledger:entry".
type InternalStats struct {
	NumberOfEntries    int64
	TotalSize          int64
	LastConfirmedEntry string
	Ledgers            []LedgerStats
	Cursors            map[string]CursorStats
}

// LedgerStats describes one ledger. The open one lists no entries and no size.
type LedgerStats struct {
	LedgerID, Entries, Size int64
	Offloaded               bool
}

// CursorStats describes one subscription's cursor.
type CursorStats struct {
	MarkDeletePosition, ReadPosition string
}

// InternalStats describes an unpartitioned topic, or one partition.
func (b *Broker) InternalStats(topic string) (InternalStats, error) {
	var stats InternalStats
	answer, err := b.Admin(http.MethodGet, TopicPath(topic)+"/internalStats", nil)
	if err == nil {
		err = json.Unmarshal(answer, &stats)
	}
	return stats, err
}
