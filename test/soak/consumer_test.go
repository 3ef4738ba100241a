//go:build soak

package soak

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/log"

	"github.com/offloader/offloader/test/testbed"
	"github.com/offloader/offloader/test/workload"
)

// catchUp reads a topic from its start, and requires that it holds the first orders, each once and in order.
func catchUp(ctx context.Context, serviceURL, topic string, orders workload.Workload, count int) error {
	client, err := pulsar.NewClient(pulsar.ClientOptions{URL: serviceURL, Logger: log.DefaultNopLogger(), OperationTimeout: testbed.Patience})
	if err != nil {
		return err
	}
	defer client.Close()
	var reader pulsar.Reader
	err = testbed.Poll(testbed.Patience, func() (err error) { // the broker may be restarting
		reader, err = client.CreateReader(pulsar.ReaderOptions{Topic: topic, StartMessageID: pulsar.EarliestMessageID()})
		return err
	})
	if err != nil {
		return err
	}
	defer reader.Close()
	var last []int64
	for i := 0; i < count; {
		patience, cancel := context.WithTimeout(ctx, testbed.Patience)
		m, err := reader.Next(patience)
		if cancel(); err != nil {
			return fmt.Errorf("after %d of %d messages of %s: %w", i, count, topic, err)
		}
		// A reader that reconnects may be sent a batch again, under the same ids.
		id := []int64{m.ID().LedgerID(), m.ID().EntryID(), int64(m.ID().BatchIdx())}
		if slices.Compare(id, last) <= 0 {
			continue
		}
		if key, payload := orders.Message(i); m.Key() != key || !bytes.Equal(m.Payload(), payload) {
			return fmt.Errorf("message %v of %s is not order %d", id, topic, i)
		}
		last, i = id, i+1
	}
	return nil
}
