package main

import "github.com/offloader/offloader/test/workload"

// shapes shows how far the daemon's speed depends on the shape of the messages.
func shapes(b *bench) error {
	var results []result
	for _, shape := range []struct {
		workload workload.Workload
		messages int
	}{
		{workload.UnbatchedOrders(), b.messages / 4},
		{workload.Wide(), b.messages / 10},
		{workload.Opaque(), b.messages / 400},
	} {
		r, err := b.offloadWorkload(shape.workload, shape.messages)
		if err != nil {
			return err
		}
		results = append(results, r)
	}
	return printResults("offloader on orders one per entry, records of 200 fields, and opaque values of 64 KiB.", results...)
}
